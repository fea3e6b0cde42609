#include "sweep.h"

#include "check.h"
#include "device.h"
#include "json.h"
#include "table.h"

struct sweep {
  const struct job *job;
  const struct options *options;
  FILE *json;
  struct heading heading;
  struct trial trial;
  struct summary summary;
};

static struct measurement measure(struct trial *trial, const struct options *options,
                                  bool with_rival) {
  struct measurement measurement = {.taken = true};
  measurement.timing =
      timing_measure(trial, with_rival, options->warmup_calls, options->timed_calls);
  measurement.algorithm_bandwidth =
      (double)trial->call.bytes / 1e9 / measurement.timing.seconds[LIBRARY_ECCL];
  measurement.bus_bandwidth = measurement.algorithm_bandwidth *
                              collective_bus_factor(trial->collective, trial->call.nranks);
  measurement.wrong[LIBRARY_ECCL] = check_trial(trial, LIBRARY_ECCL, options->checked_calls);
  if (with_rival)
    measurement.wrong[LIBRARY_RIVAL] = check_trial(trial, LIBRARY_RIVAL, options->checked_calls);
  return measurement;
}

static void run_trial(struct sweep *sweep, size_t bytes) {
  const struct options *options = sweep->options;
  struct trial *trial = &sweep->trial;
  bool moves_data = trial->collective->flow != FLOW_NONE;
  trial_open(trial, sweep->job, bytes);

  const char *obstacle = options->compare ? trial_mpi_obstacle(trial) : NULL;
  struct line line = {.bytes = trial->call.bytes,
                      .count = trial->call.count,
                      .type = moves_data ? trial->type->name : "none",
                      .reduction = trial->reduction ? trial->reduction->name : "none",
                      .root = trial->root,
                      .compared = options->compare && !obstacle,
                      .mpi_obstacle = obstacle};
  for (int placement = 0; placement < trial_placements(trial); placement++) {
    trial_place(trial, placement == IN_PLACE);
    line.measurements[placement] = measure(trial, options, line.compared);
  }
  trial_close(trial);

  summary_add(&sweep->summary, &line, line.bytes > 0 || !moves_data);
  if (sweep->job->rank == 0)
    table_add(&sweep->heading, &line);
  if (sweep->json)
    json_add(sweep->json, &sweep->heading, &line, trial->serial == 0);
  trial->serial++;
}

static void run_roots_and_sizes(struct sweep *sweep) {
  const struct options *options = sweep->options;
  for (int root = options->first_root; root <= options->last_root; root++) {
    sweep->trial.root = root;
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
         bytes = options_next_size(options, bytes))
      run_trial(sweep, bytes);
  }
}

static void run_reductions(struct sweep *sweep) {
  const struct reduction *wanted = sweep->options->reduction;
  for (const struct reduction *reduction = reductions; reduction->name; reduction++) {
    sweep->trial.reduction = reduction;
    if ((!wanted || reduction == wanted) && (reduction->kinds & sweep->trial.type->kind))
      run_roots_and_sizes(sweep);
  }
}

static void run_types(struct sweep *sweep) {
  const struct element_type *wanted = sweep->options->type;
  for (const struct element_type *type = element_types; type->name; type++) {
    if (wanted && type != wanted)
      continue;
    sweep->trial.type = type;
    if (sweep->trial.collective->traits & REDUCES)
      run_reductions(sweep);
    else
      run_roots_and_sizes(sweep);
  }
}

bool sweep_run(const struct job *job, const struct options *options, FILE *json) {
  bool has_root = options->collective->traits & (FROM_ROOT | TO_ROOT);
  struct sweep sweep = {
      .job = job,
      .options = options,
      .json = json,
      .heading = {.collective = options->collective->name,
                  .nranks = job->nranks,
                  .device = options->device,
                  .is_plain = options->plain,
                  .compare = options->compare,
                  .checked = options->checked_calls > 0,
                  .root_rotates = has_root && options->first_root == NO_FIXED_ROOT},
      .trial = {.collective = options->collective, .is_plain = options->plain},
  };
  trial_allocate_buffers(&sweep.trial, options->max_bytes, options->zero_copy);
  if (options->device)
    device_attach(&sweep.trial, options->device, job->rank, options->max_bytes);
  heading_set_versions(&sweep.heading);
  if (job->rank == 0)
    table_begin(&sweep.heading);
  if (json)
    json_begin(json, &sweep.heading);

  run_types(&sweep);

  if (job->rank == 0)
    table_end(&sweep.heading, &sweep.summary);
  if (json)
    json_end(json, &sweep.heading, &sweep.summary);
  device_detach(&sweep.trial);
  trial_free_buffers(&sweep.trial);
  return sweep.summary.wrong[LIBRARY_ECCL] == 0 && sweep.summary.wrong[LIBRARY_RIVAL] == 0;
}
