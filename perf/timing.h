/* Times a trial in ECCL alone, or in ECCL and MPI turn about.
 *
 * A machine's speed changes from one second to the next, so only times taken moments apart are
 * compared: a round is one short turn of each library, and the ratio is the median over rounds. */
#ifndef ECCL_PERF_TIMING_H
#define ECCL_PERF_TIMING_H

#include "workload.h"

#include <stdint.h>

#define TIMING_AUTOMATIC SIZE_MAX

struct timing {
  double seconds[LIBRARY_COUNT]; /* for one call */
  double ratio;                  /* MPI's time over ECCL's */
  size_t rounds, calls_per_turn;
};

/* Either number of calls may be TIMING_AUTOMATIC. All ranks get the same answer. */
struct timing timing_measure(struct workload *workload, bool with_baseline, size_t warmup_calls,
                             size_t timed_calls);

/* A communicator in a race, which is the same contest among several of ECCL alone. */
struct candidate {
  char name[32];
  ecclComm_t comm;
  bool is_dropped;
  double seconds; /* for one call: the mean of in place and out of place */
};

/* Times the trial on the communicator of each entrant that has not retired, turn about. */
void timing_compare_candidates(struct workload *workload, struct candidate *candidates, int count,
                               size_t timed_calls);

#endif
