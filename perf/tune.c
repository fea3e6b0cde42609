#include "tune.h"

#include "check.h"
#include "results.h"

#include <stdlib.h>
#include <string.h>

/* Below this gain a change of algorithm would mostly follow the noise. */
#define WORTHWHILE_GAIN 1.05
/* One that is this far behind once calls take long is not timed at larger sizes. */
#define HOPELESS_LOSS 3
#define LONG_CALL_SECONDS 0.005

#define RULE_FORMAT "%-16s %5s %5s %10s  %s\n"

struct tuner {
  const struct job *job;
  const struct options *options;
  FILE *file;
  int hosts;
  struct trial trial;
  struct entrant *entrants; /* each with a communicator on which its algorithm is forced */
  int entrant_count;
  const struct entrant *leader;
};

void tune_prepare(void) {
  unsetenv("ECCL_TUNING_FILE");
  unsetenv("ECCL_ALGO");
}

static void list_algorithm(const ecclInfo_t *item, void *argument) {
  struct tuner *tuner = argument;
  if (strcmp(item->name, tuner->trial.collective->name) != 0)
    return;
  size_t index = (size_t)tuner->entrant_count++;
  if (!(tuner->entrants = realloc(tuner->entrants, (index + 1) * sizeof *tuner->entrants)))
    job_give_up("out of memory", "cannot list the algorithms");
  tuner->entrants[index] = (struct entrant){0};
  snprintf(tuner->entrants[index].name, sizeof tuner->entrants->name, "%s", item->value);
}

static void enter_algorithms(struct tuner *tuner) {
  tuner->leader = tuner->entrants = NULL;
  tuner->entrant_count = 0;
  job_require(ecclGetInfo(ecclInfoAlgorithms, list_algorithm, tuner));
  for (int i = 0; i < tuner->entrant_count; i++) {
    struct entrant *entrant = &tuner->entrants[i];
    char choice[128];
    snprintf(choice, sizeof choice, "%s:%s", tuner->trial.collective->name, entrant->name);
    setenv("ECCL_ALGO", choice, true);
    job_require(ecclCommSplit(tuner->job->comm, 0, tuner->job->rank, &entrant->comm, NULL));
  }
}

static void dismiss_algorithms(struct tuner *tuner) {
  for (int i = 0; i < tuner->entrant_count; i++)
    job_require(ecclCommDestroy(tuner->entrants[i].comm));
  free(tuner->entrants);
}

/* ---- Reporting ---- */

static const char *size_text(size_t bytes, char text[32]) {
  const char *unit = "";
  for (const char *const *next = (const char *const[]){"K", "M", "G", NULL};
       *next && bytes && bytes % 1024 == 0; bytes /= 1024)
    unit = *next++;
  snprintf(text, 32, "%zu%s", bytes, unit);
  return text;
}

static void write_heading(const struct tuner *tuner) {
  struct heading heading;
  heading_set_versions(&heading);
  fprintf(tuner->file,
          "eccl-tuning 1\n"
          "# Measured by eccl-perf --tune, with ECCL %s and type %s.\n"
          "# A rule holds from its size, in bytes of one block, up to that of the next.\n"
          "\n" RULE_FORMAT,
          heading.eccl_version, tuner->trial.type->name, "# collective", "ranks", "hosts", "from",
          "algorithm");
}

static void write_rule(const struct tuner *tuner, size_t from, const char *algorithm) {
  char ranks[16];
  char hosts[16];
  char size[32];
  snprintf(ranks, sizeof ranks, "%d", tuner->job->nranks);
  snprintf(hosts, sizeof hosts, "%d", tuner->hosts);
  if (tuner->file)
    fprintf(tuner->file, RULE_FORMAT, tuner->trial.collective->name, ranks, hosts,
            size_text(from, size), algorithm);
}

static void print_names(const struct tuner *tuner) {
  printf("#\n# %s, in microseconds\n#%11s", tuner->trial.collective->name, "block");
  for (int i = 0; i < tuner->entrant_count; i++)
    printf(" %13s", tuner->entrants[i].name);
  printf("  chosen\n");
}

static void print_times(const struct tuner *tuner, size_t block_bytes) {
  printf("%12zu", block_bytes);
  for (int i = 0; i < tuner->entrant_count; i++) {
    if (tuner->entrants[i].has_retired)
      printf(" %13s", "N/A");
    else
      printf(" %13.3f", tuner->entrants[i].seconds * 1e6);
  }
  printf("  %s\n", tuner->leader->name);
  fflush(stdout);
}

/* ---- Measuring ---- */

static bool check_entrants(struct tuner *tuner) {
  bool right = true;
  for (int i = 0; i < tuner->entrant_count; i++) {
    const struct entrant *entrant = &tuner->entrants[i];
    tuner->trial.call.comm = entrant->comm;
    uint64_t wrong = 0;
    for (int placement = 0; !entrant->has_retired && placement < trial_placements(&tuner->trial);
         placement++) {
      trial_place(&tuner->trial, placement > 0);
      wrong += check_trial(&tuner->trial, LIBRARY_ECCL, tuner->options->checked_calls);
    }
    if (!wrong)
      continue;
    right = false;
    if (tuner->job->rank == 0)
      fprintf(stderr, "eccl-perf: %s of %zu bytes as \"%s\" gave wrong elements\n",
              tuner->trial.collective->name, tuner->trial.call.bytes, entrant->name);
  }
  return right;
}

/* All ranks have the same times, so they agree. Returns whether the lead changed. */
static bool judge(struct tuner *tuner) {
  struct entrant *end = tuner->entrants + tuner->entrant_count;
  const struct entrant *fastest = tuner->leader ? tuner->leader : tuner->entrants;
  for (const struct entrant *entrant = tuner->entrants; entrant < end; entrant++)
    if (!entrant->has_retired && entrant->seconds < fastest->seconds)
      fastest = entrant;
  bool changes = !tuner->leader || tuner->leader->seconds > WORTHWHILE_GAIN * fastest->seconds;
  if (changes)
    tuner->leader = fastest;
  return changes;
}

static void retire_hopeless(struct tuner *tuner) {
  for (int i = 0; i < tuner->entrant_count; i++) {
    struct entrant *entrant = &tuner->entrants[i];
    entrant->has_retired |= tuner->leader->seconds > LONG_CALL_SECONDS &&
                            entrant->seconds > HOPELESS_LOSS * tuner->leader->seconds;
  }
}

static size_t longest_block_bytes(const struct trial *trial) {
  size_t longest = 0;
  for (int block = 0; block < trial->call.nranks; block++)
    longest = trial->call.counts[block] > longest ? trial->call.counts[block] : longest;
  return longest * trial->type->size;
}

/* Sizes beyond a sweep that the user cut short are left to the library. */
static bool tune_sizes(struct tuner *tuner) {
  const struct options *options = tuner->options;
  struct trial *trial = &tuner->trial;
  bool has_sizes = trial->collective->flow != FLOW_NONE;
  bool right = true;
  size_t last_block = 0;
  for (size_t bytes = has_sizes ? options->min_bytes : 0;
       right && bytes <= (has_sizes ? options->max_bytes : 0);
       bytes = options_next_size(options, bytes)) {
    trial_open(trial, tuner->job, bytes);
    size_t block = longest_block_bytes(trial);
    if (block > last_block || !has_sizes) {
      bool is_from_zero = !tuner->leader && options->min_bytes <= TUNE_MIN_BYTES;
      timing_race(trial, tuner->entrants, tuner->entrant_count, options->timed_calls);
      right = check_entrants(tuner);
      if (judge(tuner))
        write_rule(tuner, is_from_zero ? 0 : block, tuner->leader->name);
      if (tuner->job->rank == 0)
        print_times(tuner, block);
      retire_hopeless(tuner);
      last_block = block;
    }
    trial_close(trial);
  }
  if (last_block && options->max_bytes < DEFAULT_BYTES)
    write_rule(tuner, 2 * last_block, "auto");
  return right;
}

static bool tune_collective(struct tuner *tuner, const struct collective *collective) {
  tuner->trial.collective = collective;
  tuner->trial.reduction = collective->traits & REDUCES ? tuner->options->reduction : NULL;
  enter_algorithms(tuner);
  if (tuner->job->rank == 0)
    print_names(tuner);
  bool right = tune_sizes(tuner);
  dismiss_algorithms(tuner);
  return right;
}

bool tune_run(const struct job *job, const struct options *options, FILE *file) {
  struct tuner tuner = {.job = job,
                        .options = options,
                        .file = file,
                        .trial = {.type = options->type, .root = NO_FIXED_ROOT}};
  job_require(ecclCommHostCount(job->comm, &tuner.hosts));
  trial_allocate_buffers(&tuner.trial, options->max_bytes, options->zero_copy);
  if (file)
    write_heading(&tuner);
  bool right = true;
  for (const struct collective *collective = collectives; right && collective->name; collective++)
    if (options->collective ? collective == options->collective : !(collective->traits & NOT_TUNED))
      right = tune_collective(&tuner, collective);
  trial_free_buffers(&tuner.trial);
  return right;
}
