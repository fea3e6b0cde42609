#include "results.h"

#include <math.h>
#include <stdio.h>

void run_info_set_version(struct run_info *info) {
  int version;
  job_require(ecclGetVersion(&version));
  snprintf(info->eccl_version, sizeof info->eccl_version, "%d.%d.%d", version / 10000,
           version / 100 % 100, version % 100);
}

static void ratios_add(struct ratios *ratios, double ratio, size_t bytes) {
  if (ratios->count == 0 || ratio < ratios->minimum) {
    ratios->minimum = ratio;
    ratios->minimum_bytes = bytes;
  }
  ratios->log_sum += log(ratio);
  ratios->count++;
}

double ratios_geometric_mean(const struct ratios *ratios) {
  return exp(ratios->log_sum / (double)ratios->count);
}

void summary_add(struct summary *summary, const struct result_row *row, bool has_work) {
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
    const struct measurement *measurement = &row->measurements[placement];
    if (!measurement->taken)
      continue;
    summary->wrong[LIBRARY_ECCL] += measurement->wrong[LIBRARY_ECCL];
    summary->wrong[LIBRARY_BASELINE] += measurement->wrong[LIBRARY_BASELINE];
    summary->bus_bandwidth_sum += measurement->bus_bandwidth;
    summary->measurement_count++;
    if (row->compared && has_work)
      ratios_add(&summary->ratios[placement], measurement->timing.ratio, row->bytes);
  }
}

double summary_mean_bus_bandwidth(const struct summary *summary) {
  return summary->bus_bandwidth_sum / (double)summary->measurement_count;
}
