/* Monotonic time in nanoseconds, for every module's deadlines. It has no state. */
#ifndef ECCL_BASE_CLOCK_H
#define ECCL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

/* Takes a few nanoseconds, and moves in steps of some milliseconds. */
static inline int64_t clock_coarse(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t clock_earlier(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* A timeout of 0 means no timeout, and gives NEVER. */
static inline int64_t clock_deadline(int64_t start, int timeout_ms) {
  return timeout_ms ? start + timeout_ms * MILLISECOND : NEVER;
}

/* The timeout that makes poll() return at `deadline`. */
static inline int clock_poll_timeout(int64_t deadline) {
  if (deadline == NEVER)
    return -1;
  int64_t left = deadline - clock_now();
  return left <= 0 ? 0 : (int)clock_earlier((left + MILLISECOND - 1) / MILLISECOND, INT32_MAX);
}

#endif
