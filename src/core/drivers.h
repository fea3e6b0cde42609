/* Who gives the tasks their turns. A thread that waits drives them itself (core/waiter.h). While no
 * waiting thread is awake, the progress thread does (core/progress.h).
 *
 * This is what those two modules have in common. It changes only under the library lock. */
#ifndef ECCL_CORE_DRIVERS_H
#define ECCL_CORE_DRIVERS_H

#include "core/task.h"

/* How often scheduled tasks are inspected. It also bounds the delay after a missed wake-up. */
#define TICK (20 * MILLISECOND)

/* Waking the progress thread costs microseconds. They are wasted if the program waits for each
 * streamed call at once, and so drives it itself. After PROMPT_STREAK waits that each began within
 * PROMPT_WAIT of the call, the thread is no longer woken, and takes short sleeps instead. */
#define PROMPT_WAIT (50 * MICROSECOND)
#define PROMPT_STREAK 4

extern struct drivers {
  int awake;          /* waiting threads that advance all tasks that are not claimed */
  int sleepers;       /* waiting threads that are asleep */
  int short_sleepers; /* threads in progress_short_sleep */
  bool had_driver;    /* since the progress thread last slept */
  /* That thread sleeps with tasks in its care, and has asked the peers to wake it. */
  bool progress_has_tasks;

  int64_t issued_at; /* the time of the last streamed call; 0 once a thread has waited */
  int prompt_waits;  /* in a row */
  bool has_issued;   /* a streamed call was made since the progress thread last slept */
  bool progress_sleeps_briefly;
} drivers;

/* Whether there are tasks that no waiting thread is driving. */
static inline bool drivers_are_missing(void) {
  return tasks_unclaimed() && !drivers.awake;
}

/* Whether the program will probably wait again soon, and the progress thread look soon if not. */
static inline bool drivers_expect_wait(void) {
  return drivers.progress_sleeps_briefly && drivers.prompt_waits >= PROMPT_STREAK;
}

/* Spins or yields once, without the lock. Returns false when it is time to sleep instead. */
bool drivers_pause(struct backoff *backoff, bool may_yield);
/* Has every blocked channel ask its peer to wake this process. Returns true if a task made progress
 * instead, in which case some channels may not have asked. */
bool drivers_request_wake_ups(void);

/* Parks the private task of a streamed call, while the progress thread takes short sleeps. */
void drivers_park(struct task *task, int64_t now);
/* Whether this thread has parked any task but `own` since the previous call. */
bool drivers_forget_parked(const struct task *own);
/* Leaves all parked tasks to the drivers, like those of any other streamed call. */
void drivers_take_parked(void);

#endif
