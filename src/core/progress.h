/* Who advances the tasks, and the one way to wait.
 *
 * A thread that waits drives the tasks itself: it spins, then yields, and at last sleeps. While no
 * such thread is awake, the process's progress thread drives them. That thread also serves the
 * sockets, keeps the deadlines and runs callbacks. Called with the library lock. */
#ifndef ECCL_CORE_PROGRESS_H
#define ECCL_CORE_PROGRESS_H

#include "base/wait.h"
#include "base/work_item.h"
#include "core/task.h"

/* The progress thread runs while it has users. Both may release the lock. */
ecclResult_t progress_acquire(struct error *error);
void progress_release(void);

struct wait {
  bool (*is_over)(const struct wait *wait);
  /* The context whose idle function to call, or NULL. */
  struct comm_context *(*context)(const struct wait *wait);
  struct task *task; /* the one that is waited for, if it is known */
  int64_t deadline;  /* of the waiting alone; requests have their own */
};

/* Returns whether the wait is over. */
bool progress_wait(const struct wait *wait);

/* For what only the sockets can bring: sleeps until they have been served or a moment has passed,
 * or calls the idle function of the context, which may be NULL, instead. */
void progress_short_sleep(struct comm_context *context, struct idle_timer *timer);

/* Has the progress thread look at tasks that no waiting thread will. */
void progress_hand_over(void);
/* Likewise after a streamed call, but within a millisecond if the caller is likely to wait at once.
 */
void progress_hand_over_issued(void);
/* The caller polls rather than waits, so it must not be kept that millisecond. */
void progress_expedite(void);

/* Counts the jobs whose copies run on other threads. While there are any, the progress thread
 * yields before it sleeps: those threads may need its core, and soon give it back. */
void progress_count_staging(int change);

/* Has the progress thread run an errand, with the lock, which the errand may release. */
void progress_defer(struct work_item *deferred);
/* Fails inside an errand, which would be waiting for its own thread. */
ecclResult_t progress_check_may_block(struct error *error);

#endif
