/* The parts of every wait: spinning, then yielding, and calling the user's idle function. */
#ifndef ECCL_BASE_WAIT_H
#define ECCL_BASE_WAIT_H

#include "base/clock.h"

#include <stdbool.h>

/* When a rank that still waits says so in the log. */
#define WARNING_TIME (60 * SECOND)

/* Zero it whenever the awaited work moves. */
struct backoff {
  unsigned spins, yields;
  int64_t yielding_since;
};

/* Each pauses once, or returns false when its phase is over. Spin, then yield, then sleep. */
bool backoff_spin(struct backoff *backoff);
bool backoff_yield(struct backoff *backoff);

bool backoff_may_spin(void);

/* One turn of a spin. */
static inline void backoff_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Turns spinning off while ranks outnumber their cores: it would only keep a peer from running. */
void backoff_set_oversubscribed(bool oversubscribed);

struct idle_function {
  int (*call)(void *argument);
  void *argument;
};

/* When the idle function is next due. Starts as zeros. */
struct idle_timer {
  int64_t start, due;
};

/* Whether to call the idle function now. */
bool idle_timer_fires(struct idle_timer *timer, int64_t now);

#endif
