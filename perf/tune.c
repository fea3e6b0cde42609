#include "tune.h"

#include "check.h"
#include "results.h"

#include <stdlib.h>
#include <string.h>

/* Below this gain a change of algorithm would mostly follow the noise. */
#define MIN_GAIN 1.05
/* Once the chosen algorithm takes LONG_CALL_SECONDS, an algorithm that is DROP_FACTOR times slower
 * is not timed at larger sizes. */
#define DROP_FACTOR 3
#define LONG_CALL_SECONDS 0.005

#define RULE_FORMAT "%-16s %5s %5s %10s  %s\n"

struct tuner {
  const struct job *job;
  const struct options *options;
  FILE *file;
  int hosts;
  struct workload workload;
  struct candidate *candidates;
  int candidate_count;
  const struct candidate *chosen;
};

void tune_prepare(void) {
  unsetenv("ECCL_TUNING_FILE");
  unsetenv("ECCL_ALGO");
}

static void list_algorithm(const ecclInfo_t *item, void *argument) {
  struct tuner *tuner = argument;
  if (strcmp(item->name, tuner->workload.collective->name) != 0)
    return;
  size_t index = (size_t)tuner->candidate_count++;
  if (!(tuner->candidates = realloc(tuner->candidates, (index + 1) * sizeof *tuner->candidates)))
    job_abort("out of memory", "cannot list the algorithms");
  tuner->candidates[index] = (struct candidate){0};
  snprintf(tuner->candidates[index].name, sizeof tuner->candidates->name, "%s", item->value);
}

static void create_candidates(struct tuner *tuner) {
  tuner->chosen = tuner->candidates = NULL;
  tuner->candidate_count = 0;
  job_require(ecclGetInfo(ecclInfoAlgorithms, list_algorithm, tuner));
  for (int i = 0; i < tuner->candidate_count; i++) {
    struct candidate *candidate = &tuner->candidates[i];
    char choice[128];
    snprintf(choice, sizeof choice, "%s:%s", tuner->workload.collective->name, candidate->name);
    setenv("ECCL_ALGO", choice, true);
    job_require(ecclCommSplit(tuner->job->comm, 0, tuner->job->rank, &candidate->comm, NULL));
  }
}

static void destroy_candidates(struct tuner *tuner) {
  for (int i = 0; i < tuner->candidate_count; i++)
    job_require(ecclCommDestroy(tuner->candidates[i].comm));
  free(tuner->candidates);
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

static void write_file_header(const struct tuner *tuner) {
  struct run_info info;
  run_info_set_version(&info);
  fprintf(tuner->file,
          "eccl-tuning 1\n"
          "# Measured by eccl-perf --tune, with ECCL %s and type %s.\n"
          "# A rule applies from its size, in bytes of one block, up to the next rule's size.\n"
          "\n" RULE_FORMAT,
          info.eccl_version, tuner->workload.type->name, "# collective", "ranks", "hosts", "from",
          "algorithm");
}

static void write_rule(const struct tuner *tuner, size_t from, const char *algorithm) {
  char ranks[16];
  char hosts[16];
  char size[32];
  snprintf(ranks, sizeof ranks, "%d", tuner->job->nranks);
  snprintf(hosts, sizeof hosts, "%d", tuner->hosts);
  if (tuner->file)
    fprintf(tuner->file, RULE_FORMAT, tuner->workload.collective->name, ranks, hosts,
            size_text(from, size), algorithm);
}

static void print_names(const struct tuner *tuner) {
  printf("#\n# %s, in microseconds\n#%11s", tuner->workload.collective->name, "block");
  for (int i = 0; i < tuner->candidate_count; i++)
    printf(" %13s", tuner->candidates[i].name);
  printf("  chosen\n");
}

static void print_times(const struct tuner *tuner, size_t block_bytes) {
  printf("%12zu", block_bytes);
  for (int i = 0; i < tuner->candidate_count; i++) {
    if (tuner->candidates[i].is_dropped)
      printf(" %13s", "N/A");
    else
      printf(" %13.3f", tuner->candidates[i].seconds * 1e6);
  }
  printf("  %s\n", tuner->chosen->name);
  fflush(stdout);
}

/* ---- Measuring ---- */

static bool check_candidates(struct tuner *tuner) {
  bool is_correct = true;
  for (int i = 0; i < tuner->candidate_count; i++) {
    const struct candidate *candidate = &tuner->candidates[i];
    tuner->workload.call.comm = candidate->comm;
    uint64_t wrong = 0;
    for (int placement = 0;
         !candidate->is_dropped && placement < workload_placements(&tuner->workload); placement++) {
      workload_set_in_place(&tuner->workload, placement > 0);
      wrong += check_workload(&tuner->workload, LIBRARY_ECCL, tuner->options->checked_calls);
    }
    if (!wrong)
      continue;
    is_correct = false;
    if (tuner->job->rank == 0)
      fprintf(stderr, "eccl-perf: %s of %zu bytes as \"%s\" gave wrong elements\n",
              tuner->workload.collective->name, tuner->workload.call.bytes, candidate->name);
  }
  return is_correct;
}

/* All ranks have the same times, so they choose alike. Returns whether the choice changed. */
static bool choose_algorithm(struct tuner *tuner) {
  struct candidate *end = tuner->candidates + tuner->candidate_count;
  const struct candidate *fastest = tuner->chosen ? tuner->chosen : tuner->candidates;
  for (const struct candidate *candidate = tuner->candidates; candidate < end; candidate++)
    if (!candidate->is_dropped && candidate->seconds < fastest->seconds)
      fastest = candidate;
  bool changes = !tuner->chosen || tuner->chosen->seconds > MIN_GAIN * fastest->seconds;
  if (changes)
    tuner->chosen = fastest;
  return changes;
}

static void drop_slow_candidates(struct tuner *tuner) {
  for (int i = 0; i < tuner->candidate_count; i++) {
    struct candidate *candidate = &tuner->candidates[i];
    candidate->is_dropped |= tuner->chosen->seconds > LONG_CALL_SECONDS &&
                             candidate->seconds > DROP_FACTOR * tuner->chosen->seconds;
  }
}

static size_t longest_block_bytes(const struct workload *workload) {
  size_t longest = 0;
  for (int block = 0; block < workload->call.nranks; block++)
    longest = workload->call.counts[block] > longest ? workload->call.counts[block] : longest;
  return longest * workload->type->size;
}

/* If the user narrowed the range of sizes, the sizes outside it are left to the cost model. */
static bool tune_sizes(struct tuner *tuner) {
  const struct options *options = tuner->options;
  struct workload *workload = &tuner->workload;
  bool has_sizes = workload->collective->flow != FLOW_NONE;
  bool is_correct = true;
  size_t last_block = 0;
  for (size_t bytes = has_sizes ? options->min_bytes : 0;
       is_correct && bytes <= (has_sizes ? options->max_bytes : 0);
       bytes = options_next_size(options, bytes)) {
    workload_open(workload, tuner->job, bytes);
    size_t block = longest_block_bytes(workload);
    if (block > last_block || !has_sizes) {
      bool is_from_zero = !tuner->chosen && options->min_bytes <= TUNE_MIN_BYTES;
      timing_compare_candidates(workload, tuner->candidates, tuner->candidate_count,
                                options->timed_calls);
      is_correct = check_candidates(tuner);
      if (choose_algorithm(tuner))
        write_rule(tuner, is_from_zero ? 0 : block, tuner->chosen->name);
      if (tuner->job->rank == 0)
        print_times(tuner, block);
      drop_slow_candidates(tuner);
      last_block = block;
    }
    workload_close(workload);
  }
  if (last_block && options->max_bytes < DEFAULT_BYTES)
    write_rule(tuner, 2 * last_block, "auto");
  return is_correct;
}

static bool tune_collective(struct tuner *tuner, const struct collective *collective) {
  tuner->workload.collective = collective;
  tuner->workload.reduction = collective->traits & REDUCES ? tuner->options->reduction : NULL;
  create_candidates(tuner);
  if (tuner->job->rank == 0)
    print_names(tuner);
  bool is_correct = tune_sizes(tuner);
  destroy_candidates(tuner);
  return is_correct;
}

bool tune_run(const struct job *job, const struct options *options, FILE *file) {
  struct tuner tuner = {.job = job,
                        .options = options,
                        .file = file,
                        .workload = {.type = options->type,
                                     .root = NO_FIXED_ROOT,
                                     .is_brief = options->is_brief,
                                     .reads_result = options->reads_result}};
  job_require(ecclCommHostCount(job->comm, &tuner.hosts));
  workload_allocate_buffers(&tuner.workload, options->max_bytes, options->zero_copy);
  if (file)
    write_file_header(&tuner);
  bool is_correct = true;
  for (const struct collective *collective = collectives; is_correct && collective->name;
       collective++)
    if (options->collective ? collective == options->collective : !(collective->traits & NOT_TUNED))
      is_correct = tune_collective(&tuner, collective);
  workload_free_buffers(&tuner.workload);
  return is_correct;
}
