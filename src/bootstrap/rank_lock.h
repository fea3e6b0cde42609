/* Records which process on this host has which rank of a static id. The root's port closes once all
 * ranks have joined, so a second process with the same rank would otherwise wait for a root until
 * its timeout. A lock is an abstract Unix socket, which the kernel releases when its process ends.
 *
 * Called by bootstrap/ and comm/. The list of locks belongs to the library lock, which only the
 * caller of rank_lock_release holds. */
#ifndef ECCL_BOOTSTRAP_RANK_LOCK_H
#define ECCL_BOOTSTRAP_RANK_LOCK_H

#include "bootstrap/id.h"
#include "net/key.h"

/* What the other functions know a job by. */
uint64_t rank_lock_job(const struct unique_id *id, const struct key *key);

/* Returns a descriptor that holds the lock, or -1 with EADDRINUSE if the id has a root here. */
int rank_lock_take_root(uint64_t job);

/* For a rank that has joined. The lock lasts until rank_lock_release is given the same peer_info.
 */
void rank_lock_take(uint64_t job, int rank, int size, const struct peer_info *info);
void rank_lock_release(const struct peer_info *info);
/* Fails if another process holds the rank. */
ecclResult_t rank_lock_check(uint64_t job, int rank, int size, struct error *error);

#endif
