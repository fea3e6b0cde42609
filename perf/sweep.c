#include "sweep.h"

#include "check.h"
#include "json.h"
#include "table.h"

#include <sys/resource.h>

struct sweep {
  const struct job *job;
  const struct options *options;
  FILE *json;
  struct run_info info;
  struct workload workload;
  struct summary summary;
};

static struct measurement measure(struct workload *workload, const struct options *options,
                                  bool with_baseline) {
  struct measurement measurement = {.taken = true};
  workload->group_size = options->group_size;
  measurement.timing =
      timing_measure(workload, with_baseline, options->warmup_calls, options->timed_calls);
  if (options->reports_spread)
    measurement.spread = timing_spread(workload, options->skipped_calls, options->timed_calls);
  workload->group_size = 1;
  measurement.algorithm_bandwidth =
      (double)workload->call.bytes / 1e9 / measurement.timing.seconds[LIBRARY_ECCL];
  measurement.bus_bandwidth = measurement.algorithm_bandwidth *
                              collective_bus_factor(workload->collective, workload->call.nranks);
  measurement.wrong[LIBRARY_ECCL] = check_workload(workload, LIBRARY_ECCL, options->checked_calls);
  if (with_baseline)
    measurement.wrong[LIBRARY_BASELINE] =
        check_workload(workload, LIBRARY_BASELINE, options->checked_calls);
  return measurement;
}

static void run_workload(struct sweep *sweep, size_t bytes) {
  const struct options *options = sweep->options;
  struct workload *workload = &sweep->workload;
  bool moves_data = workload->collective->flow != FLOW_NONE;
  workload_open(workload, sweep->job, bytes);

  const char *skip_reason = options->compare ? workload_baseline_skip_reason(workload) : NULL;
  struct result_row row = {.bytes = workload->call.bytes,
                           .count = workload->call.count,
                           .type = moves_data ? workload->type->name : "none",
                           .reduction = workload->reduction ? workload->reduction->name : "none",
                           .root = workload->root,
                           .compared = options->compare && !skip_reason,
                           .skip_reason = skip_reason};
  for (int placement = 0; placement < workload_placements(workload); placement++) {
    workload_set_in_place(workload, placement == IN_PLACE);
    row.measurements[placement] = measure(workload, options, row.compared);
  }
  workload_close(workload);

  summary_add(&sweep->summary, &row, row.bytes > 0 || !moves_data);
  if (sweep->job->rank == 0)
    table_add(&sweep->info, &row);
  if (sweep->json)
    json_add(sweep->json, &sweep->info, &row, workload->serial == 0);
  workload->serial++;
}

static void run_roots_and_sizes(struct sweep *sweep) {
  const struct options *options = sweep->options;
  for (int root = options->first_root; root <= options->last_root; root++) {
    sweep->workload.root = root;
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
         bytes = options_next_size(options, bytes))
      run_workload(sweep, bytes);
  }
}

static void run_reductions(struct sweep *sweep) {
  const struct reduction *wanted = sweep->options->reduction;
  for (const struct reduction *reduction = reductions; reduction->name; reduction++) {
    sweep->workload.reduction = reduction;
    if ((!wanted || reduction == wanted) && (reduction->kinds & sweep->workload.type->kind))
      run_roots_and_sizes(sweep);
  }
}

static void run_types(struct sweep *sweep) {
  const struct element_type *wanted = sweep->options->type;
  for (const struct element_type *type = element_types; type->name; type++) {
    if (wanted && type != wanted)
      continue;
    sweep->workload.type = type;
    if (sweep->workload.collective->traits & REDUCES)
      run_reductions(sweep);
    else
      run_roots_and_sizes(sweep);
  }
}

static void report_memory(const struct job *job) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  double mebibytes = (double)usage.ru_maxrss / 1024;
  job_combine(&mebibytes, 1, COMBINE_MAX);
  if (job->rank == 0)
    printf("#\n# Peak resident memory of a rank, with its buffers: %.1f MiB\n", mebibytes);
}

bool sweep_run(const struct job *job, const struct options *options, FILE *json) {
  bool has_root = options->collective->traits & (FROM_ROOT | TO_ROOT);
  struct sweep sweep = {
      .job = job,
      .options = options,
      .json = json,
      .info = {.collective = options->collective->name,
               .nranks = job->nranks,
               .mpi_version = job->mpi_version,
               .device = options->device,
               .baseline_is_plain = options->plain,
               .compare = options->compare,
               .checked = options->checked_calls > 0,
               .has_spreads = options->reports_spread,
               .has_timestamps = options->reports_timestamps,
               .root_rotates = has_root && options->first_root == NO_FIXED_ROOT},
      .workload = {.collective = options->collective,
                   .is_brief = options->is_brief,
                   .is_never_batched = options->is_never_batched,
                   .rank_time = options->rank_time,
                   .first_element = options->first_element,
                   .reads_result = options->reads_result,
                   .baseline_is_plain = options->plain},
  };
  workload_allocate_buffers(&sweep.workload, options->max_bytes, options->zero_copy);
  if (options->device)
    sweep.workload.device = device_create(options->device, job->rank, options->max_bytes);
  run_info_set_version(&sweep.info);
  if (job->rank == 0)
    table_begin(&sweep.info);
  if (json)
    json_begin(json, &sweep.info);

  for (size_t cycle = 0; cycle < options->cycles || !options->cycles; cycle++)
    run_types(&sweep);
  if (options->reports_memory)
    report_memory(job);

  if (job->rank == 0)
    table_end(&sweep.info, &sweep.summary);
  if (json)
    json_end(json, &sweep.info, &sweep.summary);
  workload_free_buffers(&sweep.workload);
  return sweep.summary.wrong[LIBRARY_ECCL] == 0 && sweep.summary.wrong[LIBRARY_BASELINE] == 0;
}
