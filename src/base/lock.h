/* The library lock: one mutex that guards every communicator, stream and connection of the process,
 * and one condition variable for the threads that wait under it.
 *
 * The lock is released around long copies between user buffers and shared memory, long reductions,
 * the coding, encrypting, reading and writing of TCP's packets, waits for peers and user code. It
 * stays held during:
 * - all calls into libfabric;
 * - the system calls that move no data over TCP: the event loop's, those on Unix sockets, and the
 *   opening and closing of connections, with their TLS handshakes;
 * - copies and reductions of up to LOCKED_WORK_MAX_BYTES;
 * - copies of up to a frame to or from a buffer that the lock guards: an unexpected message, a
 *   connection's send queue, a staging slot for device messages, or the buffer of a fused call;
 * - the mapping of shared memory, and the giving back of idle memory;
 * - the snapshot of ecclMemAlloc's blocks before a fork;
 * - four bounded waits: the spin of a cached plan or of a send or receive that is tried at once,
 *   the closing of the last connections, the cancelling of a failed libfabric read, and the wait
 *   for the trace file's lock. */
#ifndef ECCL_BASE_LOCK_H
#define ECCL_BASE_LOCK_H

#include "base/numbers.h"
#include "base/work_item.h"

#include <assert.h>
#include <stdbool.h>
#include <string.h>

#define LOCKED_WORK_MAX_BYTES (8 * KIB)
/* The priority of the constructor that registers the lock's fork handlers. Handlers that an earlier
 * constructor registers run with the lock held, before and after the fork. */
#define LOCK_CONSTRUCTOR_PRIORITY 102

void library_lock(void);
/* Runs the deferred work first. */
void library_unlock(void);

/* Has the item run when the lock is next released, for work that must release it while the caller
 * cannot. The item must be in no list. */
void library_defer(struct work_item *work);
/* Runs that work now, and returns whether there was any. */
bool library_run_deferred(void);
/* Releases the lock and leaves that work for later, as the work itself must. */
void library_unlock_briefly(void);

/* For assertions only: release builds do not track the lock's holder. */
bool library_lock_is_held(void);
#define ASSERT_LOCKED() assert(library_lock_is_held())
#define ASSERT_UNLOCKED() assert(!library_lock_is_held())

/* Returns false if the lock could not be taken by `deadline`. */
bool library_lock_until(int64_t deadline);

/* Releases the lock until library_wake_sleepers is called or `deadline` passes. It may also return
 * early, so callers check their condition in a loop. */
void library_sleep(int64_t deadline);
void library_wake_sleepers(void);

/* Incremented in the child of a fork. Handles record it, so that a child can refuse the handles
 * that it inherited. */
extern unsigned library_generation;

/* Whether copying or reducing this many bytes takes long enough to release the lock for it. */
static inline bool library_should_unlock_for(size_t bytes) {
  return bytes > LOCKED_WORK_MAX_BYTES;
}

/* memcpy for a thread that holds the lock. The lock is released during a long copy. */
static inline void library_copy(void *to, const void *from, size_t bytes) {
  if (library_should_unlock_for(bytes))
    library_unlock();
  memcpy(to, from, bytes);
  if (library_should_unlock_for(bytes))
    library_lock();
}

#endif
