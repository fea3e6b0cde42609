#include "base/wait.h"

#include <sched.h>
#include <stdatomic.h>

/* Some tens of microseconds: about what a peer needs for one chunk. */
#define SPIN_LIMIT 256
/* Much longer than a wake-up takes, and shorter than another thread's time slice. */
#define YIELD_TIME (2 * MILLISECOND)
#define YIELDS_PER_CLOCK_READING 8
/* A yield that takes this long has let another thread run. */
#define SHARED_YIELD_TIME (10 * MICROSECOND)

#define IDLE_INTERVAL_FIRST MILLISECOND
#define IDLE_INTERVAL_LAST (25 * MILLISECOND)

static atomic_bool is_oversubscribed;

void backoff_set_oversubscribed(bool oversubscribed) {
  atomic_store_explicit(&is_oversubscribed, oversubscribed, memory_order_relaxed);
}

bool backoff_may_spin(void) {
  return !atomic_load_explicit(&is_oversubscribed, memory_order_relaxed);
}

bool backoff_spin(struct backoff *backoff) {
  if (backoff->spins >= SPIN_LIMIT || !backoff_may_spin())
    return false;
  backoff->spins++;
  backoff_relax();
  return true;
}

/* Briefly removes the current core from the thread's affinity mask. The mask is then restored, so
 * the kernel stays free to place the thread. */
static void migrate_to_other_core(void) {
  cpu_set_t allowed;
  int core = sched_getcpu();
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/* The kernel leaves two ranks that yield to each other on one core for many milliseconds, even
 * while another core is idle. So a thread moves itself after a few such yields. It does so at
 * random, judged by bits of the clock, so that both ranks do not move together. */
static void yield_and_migrate(void) {
  static _Thread_local int shared_yields;
  int64_t before = clock_now();
  sched_yield();
  int64_t after = clock_now();
  shared_yields = after - before > SHARED_YIELD_TIME ? shared_yields + 1 : 0;
  if (shared_yields >= 3 && after / 64 % 4 == 0) {
    shared_yields = 0;
    migrate_to_other_core();
  }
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
  if (backoff_may_spin())
    yield_and_migrate();
  else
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
