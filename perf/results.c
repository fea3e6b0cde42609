#include "results.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Keeps only the name and the version. A page of build details may follow them, and MPICH pads them
 * with spaces. */
static void shorten_mpi_version(char *text) {
  size_t length = strcspn(text, ",\n");
  char *kept = text;
  for (size_t index = 0; index < length; index++)
    if (!isblank((unsigned char)text[index]) || !isblank((unsigned char)text[index + 1]))
      *kept++ = text[index];
  *kept = '\0';
}

void run_info_set_versions(struct run_info *info) {
  int version;
  job_require(ecclGetVersion(&version));
  snprintf(info->eccl_version, sizeof info->eccl_version, "%d.%d.%d", version / 10000,
           version / 100 % 100, version % 100);

  int length;
  MPI_Get_library_version(info->mpi_version, &length);
  shorten_mpi_version(info->mpi_version);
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
