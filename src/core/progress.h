/* Decides which thread advances the tasks, and is the one way to wait for them.
 *
 * A thread that waits drives the tasks itself: it spins, then yields, and at last sleeps. While no
 * waiting thread is awake, the process's progress thread drives them. That thread also serves the
 * sockets, runs the watchdog and calls the user's callbacks.
 *
 * The layers above core/ call this with the library lock, which guards its state. */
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

/* ---- Waiting. All of these release the lock meanwhile. ---- */

struct wait {
  bool (*is_over)(const struct wait *wait);
  /* The context whose idle function is to be called; may return NULL. */
  struct comm_context *(*context)(const struct wait *wait);
  struct task *task; /* the task that is waited for, if it is known */
  int64_t deadline;  /* limits this wait alone; requests have timeouts of their own */
};

/* Returns false if the deadline came before the wait was over. */
bool progress_wait(const struct wait *wait);
/* Starts a submitted request, whose `done` and `owner` it sets, and waits for its end. */
ecclResult_t progress_run(struct request *request, struct error *error);
/* Waits for the context's requests, and for a parent also those of its pairs. */
void progress_flush(struct comm_context *context);
/* For a thread that waits for a connection or a control message. Sleeps until the sockets have been
 * served or a tick has passed. If the idle function of `context` is due, it calls that instead.
 * Both arguments may be NULL. */
void progress_short_sleep(struct comm_context *context, struct idle_timer *timer);

/* Fails on the progress thread inside a callback, where a wait would never end. */
ecclResult_t progress_check_may_block(struct error *error);

/* ---- Work for the progress thread ---- */

/* Wakes the progress thread if there are tasks that no waiting thread is driving. */
void progress_hand_over(void);
/* Likewise after a call on a stream. If the program has been waiting for each such call at once,
 * the thread is not woken, and finds the work by itself within a millisecond. */
void progress_hand_over_issued(void);
/* The program is polling instead of waiting, so that millisecond must not pass. */
void progress_expedite(void);

/* Counts the jobs whose device copies run on worker threads. While there are any, the progress
 * thread yields before it sleeps: the workers may need its core, and soon give it back. */
void progress_count_staging(int change);

/* Has the progress thread run the item. */
void progress_defer(struct work_item *work);

#endif
