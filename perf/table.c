#include "table.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define CASE_COLUMNS "%10s %10s %10s %6s %4s"
#define ECCL_COLUMNS "  %8s %6s %6s %6s"
#define MPI_COLUMNS "  %8s %6s"
#define ABSENT "N/A"

static const char *const placement_names[PLACEMENT_COUNT] = {"out-of-place", "in-place"};

static const char *baseline_name(const struct run_info *info) {
  return info->baseline_is_plain ? "plain" : "MPI";
}

static void print_titles(const struct run_info *info) {
  printf("#%44s  %21s%8s  %19s", "", placement_names[OUT_OF_PLACE], "", placement_names[IN_PLACE]);
  if (info->compare)
    printf("%10s  %15s  %15s", "", placement_names[OUT_OF_PLACE], placement_names[IN_PLACE]);

  printf("\n#" CASE_COLUMNS, "size", "count", "type", "redop", "root");
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++)
    printf(ECCL_COLUMNS, "time", "algbw", "busbw", "#wrong");
  for (int placement = 0; info->compare && placement < PLACEMENT_COUNT; placement++)
    printf(MPI_COLUMNS, baseline_name(info), "ratio");

  printf("\n#" CASE_COLUMNS, "(B)", "(elements)", "", "", "");
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++)
    printf(ECCL_COLUMNS, "(us)", "(GB/s)", "(GB/s)", "");
  for (int placement = 0; info->compare && placement < PLACEMENT_COUNT; placement++)
    printf(MPI_COLUMNS, "(us)", "");
  putchar('\n');
}

void table_begin(const struct run_info *info) {
  printf("# ECCL %s, %s on %d rank%s\n", info->eccl_version, info->collective, info->nranks,
         info->nranks == 1 ? "" : "s");
  if (info->device)
    printf("# The buffers are on a device, through the adaptor %s.\n", info->device);
  if (info->compare && info->baseline_is_plain)
    puts("# Beside the plain way: copy the input to the host, call ECCL there, copy the result "
         "back.\n"
         "# The ratio is the plain way's time over the time of the call on the device.");
  else if (info->compare)
    printf("# Beside %s. The ratio is MPI's time over ECCL's: above 1, ECCL is faster.\n",
           info->mpi_version);
  if (info->root_rotates)
    puts("# The root rotates with every call.");
  puts("#");
  print_titles(info);
  fflush(stdout);
}

static void print_time(double seconds) {
  double microseconds = seconds * 1e6;
  int decimals = (microseconds < 10) + (microseconds < 100) + (microseconds < 10000);
  printf("  %8.*f", decimals, microseconds);
}

static void print_eccl(const struct measurement *measurement, bool checked) {
  if (!measurement->taken) {
    printf(ECCL_COLUMNS, ABSENT, ABSENT, ABSENT, ABSENT);
    return;
  }
  print_time(measurement->timing.seconds[LIBRARY_ECCL]);
  printf(" %6.2f %6.2f", measurement->algorithm_bandwidth, measurement->bus_bandwidth);
  if (checked)
    printf(" %6" PRIu64, measurement->wrong[LIBRARY_ECCL]);
  else
    printf(" %6s", ABSENT);
}

static void print_mpi(const struct measurement *measurement, bool compared) {
  if (!measurement->taken || !compared) {
    printf(MPI_COLUMNS, ABSENT, ABSENT);
    return;
  }
  print_time(measurement->timing.seconds[LIBRARY_BASELINE]);
  printf(" %6.2f", measurement->timing.ratio);
}

static void print_timestamp(void) {
  char text[32];
  strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", localtime(&(time_t){time(NULL)}));
  printf("  %s", text);
}

static void print_spread(const char *placement, const struct spread *spread) {
  printf("# %s, single calls: least %.2f us, 99th percentile %.2f, most %.2f\n", placement,
         spread->least * 1e6, spread->percentile_99 * 1e6, spread->most * 1e6);
}

void table_add(const struct run_info *info, const struct result_row *row) {
  printf(" %10zu %10zu %10s %6s %4d", row->bytes, row->count, row->type, row->reduction, row->root);
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++)
    print_eccl(&row->measurements[placement], info->checked);
  for (int placement = 0; info->compare && placement < PLACEMENT_COUNT; placement++)
    print_mpi(&row->measurements[placement], row->compared);
  if (info->has_timestamps)
    print_timestamp();
  if (row->skip_reason)
    printf("  # %s", row->skip_reason);
  putchar('\n');

  for (int placement = 0; info->has_spreads && placement < PLACEMENT_COUNT; placement++)
    if (row->measurements[placement].taken)
      print_spread(placement_names[placement], &row->measurements[placement].spread);
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++)
    if (row->measurements[placement].wrong[LIBRARY_BASELINE])
      printf("# %s got %" PRIu64 " elements wrong, %s\n", baseline_name(info),
             row->measurements[placement].wrong[LIBRARY_BASELINE], placement_names[placement]);
  fflush(stdout);
}

void table_end(const struct run_info *info, const struct summary *summary) {
  uint64_t wrong = summary->wrong[LIBRARY_ECCL];
  puts("#");
  if (info->checked)
    printf("# Wrong elements: %" PRIu64 " %s\n", wrong, wrong ? "FAILED" : "OK");
  if (summary->wrong[LIBRARY_BASELINE])
    printf("# Wrong elements from %s: %" PRIu64 " FAILED\n", baseline_name(info),
           summary->wrong[LIBRARY_BASELINE]);
  printf("# Avg bus bandwidth: %.3f\n", summary_mean_bus_bandwidth(summary));
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
    const struct ratios *ratios = &summary->ratios[placement];
    if (ratios->count > 0)
      printf("# Ratio, %s: geometric mean %.2f, minimum %.2f at %zu B\n",
             placement_names[placement], ratios_geometric_mean(ratios), ratios->minimum,
             ratios->minimum_bytes);
  }
  fflush(stdout);
}
