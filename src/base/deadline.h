/* The time limit of a wait during start-up, together with the user's idle function, which can
 * cancel the wait. Used by the bootstrap and the creation of communicators. A deadline belongs to
 * the waiting thread, which must not hold the library lock, since the idle function is user
 * code. */
#ifndef ECCL_BASE_DEADLINE_H
#define ECCL_BASE_DEADLINE_H

#include "base/error.h"
#include "base/wait.h"

struct deadline {
  int64_t time;
  struct idle_function idle;
  struct idle_timer timer;
  bool cancelled; /* the idle function has returned non-zero */
};

/* Calls the idle function if it is due. Returns the time at which to poll again, or 0 if the
 * deadline has passed or the wait is cancelled. */
int64_t deadline_poll(struct deadline *deadline);
/* Polls the deadline and sleeps for up to 2 ms. Returns false if the wait must end. */
bool deadline_pause(struct deadline *deadline);

#define error_cancelled(error)                                                                     \
  error_set(error, ecclInvalidUsage, "start-up was cancelled by the idle function")

#endif
