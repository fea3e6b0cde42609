/* Spinning, yielding and the timing of the user's idle function, for the waits of core/progress.c
 * and of start-up. The structs belong to the waiting thread; the one process-wide flag is
 * atomic. */
#ifndef ECCL_BASE_WAIT_H
#define ECCL_BASE_WAIT_H

#include "base/clock.h"

#include <stdbool.h>

/* A rank logs a warning after waiting this long. */
#define WARNING_TIME (60 * SECOND)

/* Starts as zeros. Reset it to zeros whenever the awaited work makes progress. */
struct backoff {
  unsigned spins, yields;
  int64_t yielding_since;
};

/* Each pauses once and returns true, or returns false when its phase is over. A waiting thread
 * first spins, then yields, then sleeps. */
bool backoff_spin(struct backoff *backoff);
bool backoff_yield(struct backoff *backoff);

bool backoff_may_spin(void);

/* One iteration of a spin loop. */
static inline void backoff_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Turns spinning off while ranks outnumber their cores, since it would keep a peer from running. */
void backoff_set_oversubscribed(bool oversubscribed);

struct idle_function {
  int (*call)(void *argument);
  void *argument;
};

/* When the idle function is next due. Starts as zeros. */
struct idle_timer {
  int64_t start, due;
};

/* Whether the idle function is due. The first call only starts the timer. The interval grows with
 * the length of the wait. */
bool idle_timer_fires(struct idle_timer *timer, int64_t now);

#endif
