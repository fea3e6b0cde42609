#include "base/deadline.h"

#include <poll.h>

int64_t deadline_poll(struct deadline *patience) {
  int64_t now = clock_now();
  if (now >= patience->time || patience->cancelled)
    return 0;
  if (!patience->idle.call)
    return patience->time;
  if (idle_timer_fires(&patience->timer, now))
    patience->cancelled = patience->idle.call(patience->idle.argument) != 0;
  return patience->cancelled ? 0 : clock_earlier(patience->time, patience->timer.due);
}

bool deadline_pause(struct deadline *patience) {
  int64_t until = deadline_poll(patience);
  if (until)
    poll(NULL, 0, clock_poll_timeout(clock_earlier(until, clock_now() + 2 * MILLISECOND)));
  return until != 0;
}
