#include "base/wait.h"

#include <sched.h>
#include <stdatomic.h>

/* Some tens of microseconds: about what a peer needs for one chunk. */
#define SPIN_LIMIT 256
/* Long against the cost of being woken, short against a time slice of other work. */
#define YIELD_TIME (2 * MILLISECOND)
#define YIELDS_PER_CLOCK_READING 8

#define IDLE_INTERVAL_FIRST MILLISECOND
#define IDLE_INTERVAL_LAST (25 * MILLISECOND)

static atomic_bool is_crowded;

void backoff_set_crowded(bool crowded) {
  atomic_store_explicit(&is_crowded, crowded, memory_order_relaxed);
}

bool backoff_may_spin(void) {
  return !atomic_load_explicit(&is_crowded, memory_order_relaxed);
}

bool backoff_spin(struct backoff *backoff) {
  if (backoff->spins >= SPIN_LIMIT || !backoff_may_spin())
    return false;
  backoff->spins++;
  backoff_relax();
  return true;
}

bool backoff_yield(struct backoff *backoff) {
  if (backoff->yields % YIELDS_PER_CLOCK_READING == 1) {
    int64_t now = clock_now();
    if (!backoff->yielding_since)
      backoff->yielding_since = now;
    if (now - backoff->yielding_since > YIELD_TIME)
      return false;
  }
  backoff->yields++;
  sched_yield();
  return true;
}

bool idle_timer_fires(struct idle_timer *timer, int64_t now) {
  if (now < timer->due)
    return false;
  bool started = timer->start != 0;
  if (!started)
    timer->start = now;
  int64_t interval = IDLE_INTERVAL_FIRST + (now - timer->start) / 64;
  timer->due = now + clock_earlier(interval, IDLE_INTERVAL_LAST);
  return started;
}
