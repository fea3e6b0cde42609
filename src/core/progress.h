/* The process's progress thread. It drives the tasks while no waiting thread does (core/drivers.h),
 * serves the sockets, runs the watchdog and calls the user's callbacks.
 *
 * The layers above core/ call this with the library lock, which guards its state. An arena's lock
 * will do for progress_check_may_block and for handing over. */
#ifndef ECCL_CORE_PROGRESS_H
#define ECCL_CORE_PROGRESS_H

#include "base/wait.h"
#include "base/work_item.h"
#include "core/task.h"

/* The progress thread runs while it has users: communicators and streams. Both functions may
 * release the lock. */
ecclResult_t progress_acquire(struct error *error);
void progress_release(void);

/* Has the communicator's `check` hook called until its link is removed from the list. */
void progress_add_comm(struct comm_shared *shared);
/* That list, of struct comm_shared. */
const struct list *progress_comms(void);

/* Fails on the progress thread inside a callback, where a wait would never end. */
ecclResult_t progress_check_may_block(struct error *error);

/* ---- Work for the progress thread ---- */

/* Wakes the progress thread if there are tasks that no waiting thread is driving. */
void progress_hand_over(void);
/* Likewise, unless the thread will look within a millisecond and no waiter is asleep. */
void progress_hand_over_soon(void);
/* Likewise after a call on a stream. If the program has been waiting for each such call at once,
 * the thread is not woken, and finds the work by itself within a millisecond. Under an arena's
 * lock, `task` is the call's task. */
void progress_hand_over_issued(struct task *task);
/* The program is polling instead of waiting, so that millisecond must not pass. */
void progress_expedite(void);

/* Counts the jobs whose device copies run on worker threads. While there are any, the progress
 * thread yields before it sleeps: the workers may need its core, and soon give it back. */
void progress_count_staging(int change);

/* Has the progress thread run the item. While that thread takes short sleeps, it finds the item
 * within a millisecond, unless progress_wake follows. */
void progress_defer(struct work_item *work);
void progress_wake(void);

#endif
