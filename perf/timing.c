#include "timing.h"

#include "pattern.h"
#include "statistics.h"

#include <stdlib.h>
#include <string.h>

/* From this size up, each call is timed alone and its input is rewritten first. An unchanged input
 * would stay in the peer's cache, which favours libraries that read it directly. Smaller calls are
 * timed in batches, because a clock reading or a barrier would cost as much as the call. */
#define REWRITE_BYTES ((size_t)16 << 10)
#define BRIEF_WARMUP_BYTES ((size_t)1 << 20)

#define TURN_SECONDS 0.002
#define SECONDS_PER_LIBRARY 0.2
/* Both limits are even, so that each library goes first equally often. */
#define MIN_ROUNDS 12
#define MAX_ROUNDS 200
#define CANDIDATE_ROUNDS 5
#define SPREAD_CALLS 100

struct timer {
  struct workload *workload;
  struct pattern input;
  int libraries;
  bool batched;
};

static double slowest_since(double start) {
  double seconds = seconds_now() - start;
  job_combine(&seconds, 1, COMBINE_MAX);
  return seconds;
}

/* The second barrier keeps a rank that has finished from disturbing a rank that is still timed. */
static double time_calls(struct workload *workload, enum library library, size_t calls) {
  job_barrier();
  double start = seconds_now();
  workload_call(workload, library, calls);
  double seconds = seconds_now() - start;
  job_barrier();
  return seconds;
}

static void combine_over_ranks(const struct workload *workload, double *seconds, size_t count) {
  enum rank_time whose = workload->rank_time;
  double sign = whose == TIME_OF_FASTEST ? -1 : 1;
  double weight = whose == TIME_MEAN ? 1.0 / workload->call.nranks : sign;
  if (whose == TIME_OF_RANK_0)
    weight = workload->call.rank == 0;
  for (size_t i = 0; i < count; i++)
    seconds[i] *= weight;
  job_combine(seconds, count, whose == TIME_MEAN ? COMBINE_SUM : COMBINE_MAX);
  for (size_t i = 0; i < count; i++)
    seconds[i] *= sign / (double)(workload->group_size ? workload->group_size : 1);
}

/* Returns the seconds of each of the turn's calls, or of its one batch. The caller frees them. */
static double *take_samples(const struct timer *timer, enum library library, size_t first_call,
                            size_t calls) {
  struct workload *workload = timer->workload;
  size_t sample_count = timer->batched ? 1 : calls;
  double *seconds = job_allocate(sample_count, sizeof *seconds);
  for (size_t sample = 0; sample < sample_count; sample++) {
    workload_choose_root(workload, first_call + sample);
    if (timer->batched || workload_sends(workload))
      pattern_write(&timer->input, workload->call.send, workload->send_count);
    workload_upload(workload);
    seconds[sample] = time_calls(workload, library, calls / sample_count);
  }
  combine_over_ranks(workload, seconds, sample_count);
  return seconds;
}

/* Returns the seconds for one call, averaged over the turn. */
static double time_turn(const struct timer *timer, enum library library, size_t first_call,
                        size_t calls) {
  double *seconds = take_samples(timer, library, first_call, calls);
  double total = 0;
  for (size_t sample = 0; sample < (timer->batched ? 1 : calls); sample++)
    total += seconds[sample];
  free(seconds);
  return total / (double)calls;
}

/* Each pair of rounds uses the same roots, with the libraries in opposite orders. */
static void run_round(const struct timer *timer, size_t round, size_t calls,
                      double seconds[LIBRARY_COUNT]) {
  size_t libraries = (size_t)timer->libraries;
  for (size_t turn = 0; turn < libraries; turn++) {
    enum library library = (round + turn) % libraries;
    seconds[library] = time_turn(timer, library, round / libraries * calls, calls);
  }
}

/* Doubles the number of calls until a turn is long enough. A batch must be long enough three times
 * in a row. Otherwise one interruption could leave it too short to hide the skew between the ranks'
 * starts. */
static size_t calls_that_fill_a_turn(const struct timer *timer) {
  size_t calls = 1;
  for (int long_rounds = 0; long_rounds < (timer->batched ? 3 : 1);) {
    double unused[LIBRARY_COUNT];
    double start = seconds_now();
    run_round(timer, 0, calls, unused);
    if (slowest_since(start) >= TURN_SECONDS * timer->libraries) {
      long_rounds++;
    } else {
      long_rounds = 0;
      calls *= 2;
    }
  }
  return calls;
}

static size_t calls_per_turn(const struct timer *timer, size_t timed_calls) {
  if (timed_calls == TIMING_AUTOMATIC)
    return calls_that_fill_a_turn(timer);
  /* Calls that are timed singly can be spread over the rounds, but a shorter batch is less
   * accurate. */
  if (timer->libraries > 1 && !timer->batched)
    return (timed_calls + MIN_ROUNDS - 1) / MIN_ROUNDS;
  return timed_calls;
}

static bool needs_round(const struct timer *timer, size_t rounds, size_t timed_calls,
                        double start) {
  if (timed_calls != TIMING_AUTOMATIC)
    return rounds < (timer->libraries > 1 ? MIN_ROUNDS : 1);
  if (rounds < MIN_ROUNDS || rounds % 2)
    return true;
  double seconds = SECONDS_PER_LIBRARY / (timer->workload->is_brief ? 4 : 1);
  return rounds < MAX_ROUNDS && slowest_since(start) < seconds * timer->libraries;
}

static void timer_init(struct timer *timer, struct workload *workload, int libraries) {
  timer->workload = workload;
  timer->libraries = libraries;
  timer->batched = workload->call.bytes < REWRITE_BYTES && !workload->is_never_batched;
  struct pattern_spec spec = {workload->type, workload->reduction, workload->call.nranks,
                              workload->serial};
  pattern_of_input(&timer->input, &spec, workload->call.rank);
  /* An in-place batch reduces its own results, and zeros stay in range under every reduction. */
  if (timer->batched && workload->call.in_place && workload->reduction)
    memset(timer->input.bytes, 0, sizeof timer->input.bytes);
}

static void warm_up(const struct timer *timer, size_t calls) {
  if (calls == TIMING_AUTOMATIC)
    calls = timer->workload->call.bytes < BRIEF_WARMUP_BYTES ? 20 : 1;
  double unused[LIBRARY_COUNT];
  if (calls > 0)
    run_round(timer, 0, calls, unused);
}

struct timing timing_measure(struct workload *workload, bool with_baseline, size_t warmup_calls,
                             size_t timed_calls) {
  struct timer timer;
  timer_init(&timer, workload, with_baseline ? 2 : 1);
  warm_up(&timer, warmup_calls);

  struct timing timing = {.calls_per_turn = calls_per_turn(&timer, timed_calls)};
  double eccl[MAX_ROUNDS];
  double baseline[MAX_ROUNDS];
  double ratios[MAX_ROUNDS];
  double start = seconds_now();
  do {
    double seconds[LIBRARY_COUNT] = {0};
    run_round(&timer, timing.rounds, timing.calls_per_turn, seconds);
    eccl[timing.rounds] = seconds[LIBRARY_ECCL];
    baseline[timing.rounds] = seconds[LIBRARY_BASELINE];
    ratios[timing.rounds] = seconds[LIBRARY_BASELINE] / seconds[LIBRARY_ECCL];
  } while (needs_round(&timer, ++timing.rounds, timed_calls, start));

  timing.seconds[LIBRARY_ECCL] = median(eccl, timing.rounds);
  timing.seconds[LIBRARY_BASELINE] = median(baseline, timing.rounds);
  timing.ratio = median(ratios, timing.rounds);
  return timing;
}

struct spread timing_spread(struct workload *workload, size_t skipped_calls, size_t timed_calls) {
  struct timer timer;
  timer_init(&timer, workload, 1);
  timer.batched = false;
  size_t calls = timed_calls == TIMING_AUTOMATIC ? SPREAD_CALLS : timed_calls;
  double *seconds = take_samples(&timer, LIBRARY_ECCL, 0, skipped_calls + calls);
  double *kept = seconds + skipped_calls;
  qsort(kept, calls, sizeof *kept, compare_doubles);
  struct spread spread = {kept[0], kept[(99 * calls - 1) / 100], kept[calls - 1]};
  free(seconds);
  return spread;
}

struct samples {
  size_t calls;
  double seconds[CANDIDATE_ROUNDS];
};

static void compare_in_placement(struct workload *workload, struct candidate *candidates, int count,
                                 size_t timed_calls, double weight) {
  struct timer timer;
  timer_init(&timer, workload, 1);
  struct samples *samples = job_allocate((size_t)count, sizeof *samples);
  for (size_t round = 0; round < CANDIDATE_ROUNDS; round++) {
    for (int i = 0; i < count; i++) {
      if (candidates[i].is_dropped)
        continue;
      workload->call.comm = candidates[i].comm;
      if (round == 0) {
        warm_up(&timer, TIMING_AUTOMATIC);
        samples[i].calls = calls_per_turn(&timer, timed_calls);
      }
      samples[i].seconds[round] = time_turn(&timer, LIBRARY_ECCL, round, samples[i].calls);
    }
  }
  for (int i = 0; i < count; i++)
    candidates[i].seconds += weight * median(samples[i].seconds, CANDIDATE_ROUNDS);
  free(samples);
}

void timing_compare_candidates(struct workload *workload, struct candidate *candidates, int count,
                               size_t timed_calls) {
  for (int i = 0; i < count; i++)
    candidates[i].seconds = 0;
  int placements = workload_placements(workload);
  for (int placement = 0; placement < placements; placement++) {
    workload_set_in_place(workload, placement > 0);
    compare_in_placement(workload, candidates, count, timed_calls, 1.0 / placements);
  }
}
