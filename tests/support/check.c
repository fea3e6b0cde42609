#include "support/check.h"

#include "support/job_state.h"

#include <stdarg.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char activity[ACTIVITY_BYTES];

void describe(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(activity, sizeof activity, format, arguments);
  va_end(arguments);
  const char *algorithm = getenv("ECCL_ALGO");
  if (algorithm && length < ACTIVITY_BYTES)
    snprintf(activity + length, sizeof activity - length, ", ECCL_ALGO=%s", algorithm);
  if (gettid() == getpid())
    memcpy(job_state->activity[my_rank], activity, sizeof activity);
}

void fail_at(const char *file, int line, const char *format, ...) {
  char cause[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s:%d: rank %d of %d: %s\n  last described: %s\n  last error: %s\n", file, line,
          my_rank, rank_count, cause, activity, ecclGetLastError(NULL));
  /* Leak reports about a case cut short would only bury the cause. */
  _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, long long actual,
                 long long expected) {
  if (actual != expected)
    fail_at(file, line, "%s is %lld, not %lld", what, actual, expected);
}

void check_contains(const char *file, int line, const char *text, const char *part) {
  if (!strstr(text, part))
    fail_at(file, line, "\"%s\" is missing from \"%s\"", part, text);
}

void check_result(const char *file, int line, const char *what, ecclResult_t actual,
                  ecclResult_t expected) {
  if (actual != expected)
    fail_at(file, line, "%s gave %d (%s), not %d (%s)", what, actual, ecclGetErrorString(actual),
            expected, ecclGetErrorString(expected));
}

void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes);
  CHECK(memory);
  return memory;
}

bool all_bytes_are(const void *memory, size_t bytes, int value) {
  const unsigned char *first = memory;
  return bytes == 0 || (*first == value && memcmp(first, first + 1, bytes - 1) == 0);
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void sleep_ms(int milliseconds) {
  usleep(milliseconds * 1000);
}
