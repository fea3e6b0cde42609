/* How long a blocked caller waits, and the idle function that it calls meanwhile. */
#ifndef ECCL_BASE_DEADLINE_H
#define ECCL_BASE_DEADLINE_H

#include "base/error.h"
#include "base/wait.h"

struct deadline {
  int64_t time;
  struct idle_function idle;
  struct idle_timer timer;
  bool cancelled; /* by the idle function */
};

/* Calls the idle function if it is due. Returns when to ask again, or 0 once the wait must end. */
int64_t deadline_poll(struct deadline *deadline);
/* Sleeps for a moment; false once the wait must end. */
bool deadline_pause(struct deadline *deadline);

#define error_cancelled(error)                                                                     \
  error_set(error, ecclInvalidUsage, "start-up was cancelled by the idle function")

#endif
