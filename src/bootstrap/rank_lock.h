/* Marks on this host which process has which role at ECCL_COMM_ID. The root's port closes once all
 * ranks have joined, so a second process with the same rank would otherwise wait for a root until
 * its timeout. A lock is an abstract Unix socket, and so ends with its process. Call these without
 * the library lock, except rank_lock_release. */
#ifndef ECCL_BOOTSTRAP_RANK_LOCK_H
#define ECCL_BOOTSTRAP_RANK_LOCK_H

#include "bootstrap/id.h"

/* Returns a descriptor that holds the lock, or -1 with EADDRINUSE if the id has a root here. */
int rank_lock_take_root(const struct unique_id *id);

/* For a rank that has joined. The lock lasts until rank_lock_release is given the same card. */
void rank_lock_take(const struct unique_id *id, int rank, int size, const struct peer_info *info);
void rank_lock_release(const struct peer_info *info);
/* Fails if another process holds the rank. */
ecclResult_t rank_lock_check(const struct unique_id *id, int rank, int size, struct error *error);

#endif
