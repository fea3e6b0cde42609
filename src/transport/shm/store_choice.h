/* Chooses how to write memory that a peer reads next.
 *
 * An ordinary store must first take its cache line away from the core that read it last. Between
 * cores that share no cache, that can take three times as long as writing to memory, from where the
 * reader gets the line as fast. Between cores that share one, memory is the slower way. A virtual
 * machine does not say which holds, and may move its cores at any time. So writes are timed.
 *
 * Only the other files of shm/ call this. A choice belongs to the lock of its pool's or channel's
 * arena. */
#ifndef ECCL_TRANSPORT_SHM_STORE_CHOICE_H
#define ECCL_TRANSPORT_SHM_STORE_CHOICE_H

#include <stddef.h>
#include <stdint.h>

/* Copying in parts is faster than memcpy from a source that is not in the cache, but on some
 * processors memcpy has stores that need not read their lines first. */
enum store_way { STORE_MEMCPY, STORE_IN_PARTS, STORE_NONTEMPORAL, STORE_WAYS };

/* Starts as zeros. */
struct store_choice {
  unsigned writes;
  float time_per_byte[STORE_WAYS]; /* 0 if unknown */
};

struct timed_write {
  enum store_way way;
  int64_t start; /* 0 if it is not a sample */
};

/* Call these before and after a write of a long frame. */
struct timed_write store_choice_begin(struct store_choice *choice);
void store_choice_end(struct store_choice *choice, struct timed_write write, size_t bytes);

/* A copy of any length between those two. It releases the caller's lock if it is long. */
void store_choice_copy(struct store_choice *choice, void *to, const void *from, size_t bytes);

#endif
