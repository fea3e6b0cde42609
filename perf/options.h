/* Parses the command line of eccl-perf. main.c calls it once, and the options are constant
 * afterwards. */
#ifndef ECCL_PERF_OPTIONS_H
#define ECCL_PERF_OPTIONS_H

#include "workload.h"

#define DEFAULT_BYTES ((size_t)32 << 20)
#define DEFAULT_TUNING_PATH "eccl-tuning.txt"
/* By default, --tune covers the sizes from TUNE_MIN_BYTES to DEFAULT_BYTES. */
#define TUNE_MIN_BYTES ((size_t)8)

struct options {
  const struct collective *collective; /* NULL to tune all */
  size_t min_bytes, max_bytes, step_bytes, step_factor;
  size_t timed_calls, warmup_calls, checked_calls, skipped_calls;
  size_t group_size, first_element;
  size_t cycles; /* 0 for no end */
  enum rank_time rank_time;
  const struct element_type *type;   /* NULL for all */
  const struct reduction *reduction; /* NULL for all */
  int first_root, last_root;
  bool compare, zero_copy, is_brief, reads_result, sets_errhandler;
  bool is_never_batched, reports_spread, reports_timestamps, reports_memory;
  const char *timeout; /* for ECCL_TIMEOUT, or NULL */
  const char *device;  /* the name of a device adaptor, or NULL */
  bool plain;          /* --compare plain: the baseline is ECCL on host copies, not MPI */
  const char *json_path;
  const char *tuning_path; /* NULL without --tune */
};

enum options_status { OPTIONS_RUN, OPTIONS_HELP, OPTIONS_REJECTED };

/* How many ranks to start without a launcher, before there are any. Returns 0 if no flag asks for
 * that, and 1 if its value is wrong. */
int options_own_ranks(int argc, char **argv);

/* Every rank parses the command line, and only rank 0 prints the error. */
enum options_status options_parse(struct options *options, int argc, char **argv,
                                  const struct job *job);

size_t options_next_size(const struct options *options, size_t bytes);

#endif
