/* The results of a run: a row for each workload, and a summary. The sweep owns and fills them, and
 * table.c and json.c print them. */
#ifndef ECCL_PERF_RESULTS_H
#define ECCL_PERF_RESULTS_H

#include "timing.h"

enum placement { OUT_OF_PLACE, IN_PLACE, PLACEMENT_COUNT };

struct run_info {
  const char *collective;
  const char *device;     /* or NULL */
  bool baseline_is_plain; /* the baseline is ECCL on host copies, not MPI */
  int nranks;
  bool compare, checked, root_rotates, has_spreads, has_timestamps;
  char eccl_version[32];
  const char *mpi_version; /* NULL unless MPI has started the ranks */
};

struct measurement {
  bool taken;
  struct timing timing;
  struct spread spread;                      /* if the run has_spreads */
  double algorithm_bandwidth, bus_bandwidth; /* ECCL's, in GB/s */
  uint64_t wrong[LIBRARY_COUNT];
};

struct result_row {
  size_t bytes, count;
  const char *type, *reduction;
  int root;
  bool compared;
  const char *skip_reason; /* why a requested comparison was skipped, or NULL */
  struct measurement measurements[PLACEMENT_COUNT];
};

struct ratios {
  size_t count, minimum_bytes;
  double log_sum, minimum;
};

struct summary {
  uint64_t wrong[LIBRARY_COUNT];
  size_t measurement_count;
  double bus_bandwidth_sum;
  struct ratios ratios[PLACEMENT_COUNT];
};

void run_info_set_version(struct run_info *info);

/* The row's ratios count only if `has_work`, which is false for a size that rounds down to 0. */
void summary_add(struct summary *summary, const struct result_row *row, bool has_work);
double summary_mean_bus_bandwidth(const struct summary *summary);
double ratios_geometric_mean(const struct ratios *ratios);

#endif
