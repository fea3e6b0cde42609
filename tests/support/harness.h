/* Runs each case as a job with a real process for each rank.
 *
 * The parent never starts the library, so it has no threads when it forks, as ThreadSanitizer
 * requires. A test program takes words that select cases: `test_streams callback /tcp/`. */
#ifndef ECCL_TESTS_HARNESS_H
#define ECCL_TESTS_HARNESS_H

#include "support/check.h"
#include "support/job.h"

#include <stdbool.h>
#include <sys/types.h>

struct test_case {
  const char *name;
  void (*body)(void);
  int ranks;
  int up_to;       /* also run on every larger number of ranks up to this */
  bool everywhere; /* run on each transport and on a mix of them, instead of the default one */
  bool skip;
};

#define CASE(function, ...)                                                                        \
  { .name = #function, .body = (function), __VA_ARGS__ }

int run_cases(const struct test_case *cases, size_t count, int argc, char **argv);

/* Like fork, but the child dies with its parent. */
pid_t fork_dependent(void);

#endif
