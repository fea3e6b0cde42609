/* Times a workload: in ECCL alone or alternating with a baseline for the sweep, and on several
 * algorithms for the tuner. It keeps no state between calls.
 *
 * A machine's speed changes from one second to the next, so only times that were taken moments
 * apart are compared. A turn is a short run of calls in one library, and a round is one turn of
 * each library. The ratio is the median over the rounds. */
#ifndef ECCL_PERF_TIMING_H
#define ECCL_PERF_TIMING_H

#include "workload.h"

#include <stdint.h>

#define TIMING_AUTOMATIC SIZE_MAX

struct timing {
  double seconds[LIBRARY_COUNT]; /* for one call */
  double ratio;                  /* the baseline's time over ECCL's */
  size_t rounds, calls_per_turn;
};

/* Either number of calls may be TIMING_AUTOMATIC. All ranks get the same result. */
struct timing timing_measure(struct workload *workload, bool with_baseline, size_t warmup_calls,
                             size_t timed_calls);

/* In seconds, of ECCL's calls when each is timed alone. */
struct spread {
  double least, percentile_99, most;
};

struct spread timing_spread(struct workload *workload, size_t skipped_calls, size_t timed_calls);

/* One of the algorithms that the tuner compares, with a communicator on which it is forced. */
struct candidate {
  char name[32];
  ecclComm_t comm;
  bool is_dropped;
  double seconds; /* for one call: the mean of in place and out of place */
};

/* Times the workload on each candidate that has not been dropped. The candidates alternate. */
void timing_compare_candidates(struct workload *workload, struct candidate *candidates, int count,
                               size_t timed_calls);

#endif
