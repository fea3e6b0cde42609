#include "json.h"

#include <inttypes.h>

/* Raise this when a field changes its meaning or is removed, but not when a field is added. */
#define FORMAT_VERSION 1

static const char *const placement_keys[PLACEMENT_COUNT] = {"out_of_place", "in_place"};

static void write_string(FILE *file, const char *text) {
  fputc('"', file);
  for (; *text; text++) {
    unsigned char letter = (unsigned char)*text;
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\')
      fprintf(file, "\\u%04x", letter);
    else
      fputc(letter, file);
  }
  fputc('"', file);
}

static void write_wrong(FILE *file, const struct run_info *info, uint64_t wrong) {
  if (info->checked)
    fprintf(file, "\"wrong\": %" PRIu64, wrong);
  else
    fputs("\"wrong\": null", file);
}

void json_begin(FILE *file, const struct run_info *info) {
  fprintf(file, "{\n  \"format_version\": %d,\n", FORMAT_VERSION);
  fprintf(file, "  \"collective\": \"%s\",\n", info->collective);
  fprintf(file, "  \"ranks\": %d,\n", info->nranks);
  fprintf(file, "  \"eccl_version\": \"%s\",\n", info->eccl_version);
  if (info->device) {
    fputs("  \"device\": ", file);
    write_string(file, info->device);
    fputs(",\n", file);
  }
  fputs("  \"mpi_version\": ", file);
  if (info->mpi_version)
    write_string(file, info->mpi_version);
  else
    fputs("null", file);
  fputs(",\n  \"results\": [", file);
}

static void write_measurement(FILE *file, const struct run_info *info,
                              const struct measurement *measurement, bool compared) {
  const struct timing *timing = &measurement->timing;
  fprintf(file, "{\"time_us\": %.6g, \"algbw_gb_per_s\": %.6g, \"busbw_gb_per_s\": %.6g, ",
          timing->seconds[LIBRARY_ECCL] * 1e6, measurement->algorithm_bandwidth,
          measurement->bus_bandwidth);
  write_wrong(file, info, measurement->wrong[LIBRARY_ECCL]);
  fprintf(file, ", \"rounds\": %zu, \"calls_per_turn\": %zu, \"%s\": ", timing->rounds,
          timing->calls_per_turn, info->baseline_is_plain ? "plain" : "mpi");
  if (compared) {
    fprintf(file, "{\"time_us\": %.6g, \"ratio\": %.6g, ", timing->seconds[LIBRARY_BASELINE] * 1e6,
            timing->ratio);
    write_wrong(file, info, measurement->wrong[LIBRARY_BASELINE]);
  }
  fputs(compared ? "}}" : "null}", file);
}

void json_add(FILE *file, const struct run_info *info, const struct result_row *row,
              bool is_first) {
  fprintf(file, "%s\n    {\"size\": %zu, \"count\": %zu, ", is_first ? "" : ",", row->bytes,
          row->count);
  fprintf(file, "\"type\": \"%s\", \"redop\": \"%s\", \"root\": %d", row->type, row->reduction,
          row->root);
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
    fprintf(file, ",\n     \"%s\": ", placement_keys[placement]);
    if (row->measurements[placement].taken)
      write_measurement(file, info, &row->measurements[placement], row->compared);
    else
      fputs("null", file);
  }
  fputc('}', file);
}

void json_end(FILE *file, const struct run_info *info, const struct summary *summary) {
  fputs("\n  ],\n  \"summary\": {\n    ", file);
  write_wrong(file, info, summary->wrong[LIBRARY_ECCL]);
  fprintf(file, ",\n    \"mean_busbw_gb_per_s\": %.6g", summary_mean_bus_bandwidth(summary));
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
    const struct ratios *ratios = &summary->ratios[placement];
    fprintf(file, ",\n    \"%s\": ", placement_keys[placement]);
    if (ratios->count > 0)
      fprintf(file, "{\"geometric_mean\": %.6g, \"minimum\": %.6g, \"minimum_size\": %zu}",
              ratios_geometric_mean(ratios), ratios->minimum, ratios->minimum_bytes);
    else
      fputs("null", file);
  }
  fputs("\n  }\n}\n", file);
}
