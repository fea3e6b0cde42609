#include "base/deadline.h"

#include <poll.h>

int64_t patience_next(struct patience *patience) {
  int64_t now = clock_now();
  if (now >= patience->deadline || patience->cancelled)
    return 0;
  if (!patience->idle.call)
    return patience->deadline;
  if (idle_timer_fires(&patience->timer, now))
    patience->cancelled = patience->idle.call(patience->idle.argument) != 0;
  return patience->cancelled ? 0 : clock_earlier(patience->deadline, patience->timer.due);
}

bool patience_pause(struct patience *patience) {
  int64_t until = patience_next(patience);
  if (until)
    poll(NULL, 0, clock_poll_timeout(clock_earlier(until, clock_now() + 2 * MILLISECOND)));
  return until != 0;
}
