/* The one way to wait for tasks. The waiting thread drives them itself: it spins, then yields, and
 * at last sleeps and leaves them to the progress thread.
 *
 * A thread whose task needs only shared memory claims it (core/task.h), and leaves the others alone
 * unless they have no driver. If it has gone to sleep, it takes the task back when that moves.
 *
 * The layers above core/ call this with the library lock, which is released meanwhile. The lock of
 * the task's arena will do for progress_wait and progress_run, which may return with either. */
#ifndef ECCL_CORE_WAITER_H
#define ECCL_CORE_WAITER_H

#include "core/task.h"

struct wait {
  bool (*is_over)(const struct wait *wait); /* any thread may call it, and it changes nothing */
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

#endif
