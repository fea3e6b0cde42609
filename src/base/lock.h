/* The library lock guards every communicator, stream and link of the process. It is held for
 * bookkeeping only: bulk copies, arithmetic, waits and user code run outside it. Copies of up to a
 * frame keep it if they are to or from a buffer that the bookkeeping owns: an early message, a
 * link's queue, a slot of staged messages or a fused call. Four bounded waits keep it: the spin of
 * a direct path, the goodbye to the last peers, the ending of a fabric read that has failed, and
 * the turn to extend a trace file. */
#ifndef ECCL_BASE_LOCK_H
#define ECCL_BASE_LOCK_H

#include "base/numbers.h"

#include <assert.h>
#include <stdbool.h>
#include <string.h>

#define LOCKED_WORK_MAX_BYTES (8 * KIB)
/* Fork handlers that a constructor registers before this one run with the lock held. */
#define LOCK_CONSTRUCTOR_PRIORITY 102

void library_lock(void);
void library_unlock(void);

/* For assertions only: release builds do not keep track. */
bool library_lock_is_held(void);
#define ASSERT_LOCKED() assert(library_lock_is_held())
#define ASSERT_UNLOCKED() assert(!library_lock_is_held())

/* Gives up at `deadline`. */
bool library_lock_until(int64_t deadline);

/* Releases the lock until library_wake_sleepers or `deadline`. It may also return early. */
void library_sleep(int64_t deadline);
void library_wake_sleepers(void);

/* Changes in a forked child, where the parent's handles are of no use. */
extern unsigned library_generation;

/* Whether work on this many bytes takes long enough to be worth releasing the lock for. */
static inline bool library_should_unlock_for(size_t bytes) {
  return bytes > LOCKED_WORK_MAX_BYTES;
}

/* memcpy for the holder of the lock, which it releases around a bulk copy. */
static inline void library_copy(void *to, const void *from, size_t bytes) {
  if (library_should_unlock_for(bytes))
    library_unlock();
  memcpy(to, from, bytes);
  if (library_should_unlock_for(bytes))
    library_lock();
}

#endif
