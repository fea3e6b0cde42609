#include "base/deadline.h"

#include <poll.h>

int64_t deadline_poll(struct deadline *deadline) {
  int64_t now = clock_now();
  if (now >= deadline->time || deadline->cancelled)
    return 0;
  if (!deadline->idle.call)
    return deadline->time;
  if (idle_timer_fires(&deadline->timer, now))
    deadline->cancelled = deadline->idle.call(deadline->idle.argument) != 0;
  return deadline->cancelled ? 0 : clock_earlier(deadline->time, deadline->timer.due);
}

bool deadline_pause(struct deadline *deadline) {
  int64_t until = deadline_poll(deadline);
  if (until)
    poll(NULL, 0, clock_poll_timeout(clock_earlier(until, clock_now() + 2 * MILLISECOND)));
  return until != 0;
}
