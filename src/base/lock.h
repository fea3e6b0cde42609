/* The library's locks, and sleeping under them. A thread holds at most one of these:
 *
 * The library lock guards everything: every communicator, stream and connection of the process.
 *
 * An arena's lock (base/arena.h) is for calls through shared memory. It lets its holder change the
 * arena's communicators and buffers, and read all that the library lock guards. Different arenas'
 * locks have no cache line in common. To take the library lock is to wait until all are free.
 *
 * "The communicator's lock" means either its arena's lock or the library lock.
 *
 * A widened lock is an arena's lock whose holder may also change the process's own state, as it
 * must to open a channel, wake a peer or raise an error. Other threads that are waiting to widen
 * are in the middle of their turns, so the holder must not read sockets or give turns.
 *
 * A lock is released around long copies between user buffers and shared memory, long reductions,
 * the coding, encrypting, reading and writing of TCP's packets, waits for peers and user code. It
 * stays held during:
 * - all calls into libfabric;
 * - the system calls that move no data over TCP: the event loop's, those on Unix sockets, and the
 *   opening and closing of connections, with their TLS handshakes;
 * - copies and reductions of up to LOCKED_WORK_MAX_BYTES, and a user's function on the inline path;
 * - copies of up to a frame to or from a buffer that the lock guards: an unexpected message, a
 *   connection's send queue, a staging slot for device messages, or the buffer of a fused call;
 * - the mapping of shared memory, and the giving back of idle memory;
 * - the snapshot of ecclMemAlloc's blocks before a fork;
 * - five bounded waits: the polling of a cached plan or of a send or receive that is tried at once,
 *   the closing of the last connections, the cancelling of a failed libfabric read, the wait for a
 *   leaving peer's last messages over libfabric, and the wait for the trace file's lock. */
#ifndef ECCL_BASE_LOCK_H
#define ECCL_BASE_LOCK_H

#include "base/arena.h"
#include "base/work_item.h"

#include <assert.h>
#include <stdbool.h>
#include <string.h>

#define LOCKED_WORK_MAX_BYTES (8 * KIB)
/* The priority of the constructor that registers the lock's fork handlers. Handlers that an earlier
 * constructor registers run with the lock held, before and after the fork. */
#define LOCK_CONSTRUCTOR_PRIORITY 102

/* ---- Taking and releasing ---- */

void library_lock(void);
/* Returns false if the library lock could not be taken by `deadline`. */
bool library_lock_until(int64_t deadline);
/* Takes the library lock instead if the arena is banned, or if another thread holds it. */
void arena_lock(struct arena *arena);
/* Releases whichever lock the thread holds. Runs the deferred work first. */
void library_unlock(void);
/* The same, but quicker, after arena_lock or a function that may have made that lock whole. */
void arena_unlock(struct arena *arena);

/* Likewise, for a thread that will go on with library_resume. */
struct arena *library_suspend(void);
void library_resume(struct arena *suspended);

/* ---- Changing the lock that the thread holds ---- */

/* Whether it is the library lock. */
bool library_lock_is_whole(void);
/* Exchanges it for the library lock. In between, the thread holds none. */
void library_make_whole(void);
/* Widens an arena's lock until it is next released. Meanwhile other threads may widen theirs, but
 * do nothing else. */
void library_widen(void);
/* Exchanges the library lock for the arena's, if that is possible without a gap. */
void library_narrow(struct arena *arena);

/* For assertions only: release builds do not track a lock's holder. */
bool library_lock_is_held(void);
bool arena_lock_is_held(const struct arena *arena);
/* The library lock, or a widened one. */
#define ASSERT_LOCKED() assert(library_lock_is_held())
/* Either of those, or the lock of that arena; NULL stands for any. */
#define ASSERT_ARENA_LOCKED(arena) assert(arena_lock_is_held(arena))
#define ASSERT_UNLOCKED() assert(!arena_lock_is_held(NULL))

/* ---- Deferred work ---- */

/* Has the item run when the lock is next released, for work that must release it while the caller
 * cannot. The item must be in no list. */
void library_defer(struct work_item *work);
/* Runs that work now, and returns whether there was any. */
bool library_run_deferred(void);
/* Releases the lock and leaves that work for later, as the work itself must. */
void library_unlock_briefly(void);

/* ---- Sleeping ---- */

/* Releases the library lock until `deadline`, or until library_wake_sleepers finds that `is_due`,
 * which it calls on its own thread. It may also return early, so callers check in a loop. */
void library_sleep_until(bool (*is_due)(const void *argument), const void *argument,
                         int64_t deadline);
/* Likewise, but any library_wake_sleepers ends it. */
void library_sleep(int64_t deadline);
/* Does nothing under an arena's lock that is not widened. */
void library_wake_sleepers(void);

/* Incremented in the child of a fork. Handles record it, so that a child can refuse the handles
 * that it inherited. */
extern unsigned library_generation;

/* Whether copying or reducing this many bytes takes long enough to release the lock for it. */
static inline bool library_should_unlock_for(size_t bytes) {
  return bytes > LOCKED_WORK_MAX_BYTES;
}

/* memcpy for a thread that holds a lock, which is released during a long copy. */
static inline void library_copy(void *to, const void *from, size_t bytes) {
  struct arena *suspended = library_should_unlock_for(bytes) ? library_suspend() : NULL;
  memcpy(to, from, bytes);
  if (library_should_unlock_for(bytes))
    library_resume(suspended);
}

#endif
