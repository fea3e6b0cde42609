/* The command line. */
#ifndef ECCL_PERF_OPTIONS_H
#define ECCL_PERF_OPTIONS_H

#include "collective.h"
#include "element.h"

struct options {
  const struct collective *collective;
  size_t min_bytes, max_bytes, step_bytes, step_factor;
  size_t timed_calls, warmup_calls, checked_calls;
  const struct element_type *type;   /* NULL for all */
  const struct reduction *reduction; /* NULL for all */
  int first_root, last_root;
  bool compare;
  const char *json_path;
};

enum options_verdict { OPTIONS_RUN, OPTIONS_HELPED, OPTIONS_REJECTED };

/* Every rank parses, and rank 0 alone prints the help or the mistake. */
enum options_verdict options_parse(struct options *options, int argc, char **argv, int rank,
                                   int nranks);

#endif
