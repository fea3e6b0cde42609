#include "timing.h"

#include "device.h"
#include "pattern.h"
#include "statistics.h"

#include <stdlib.h>
#include <string.h>

/* From here up, an unchanged input would wait in the peer's cache and flatter direct reads. Below,
 * a clock or a barrier for each call would cost as much as the call. */
#define REWRITE_BYTES ((size_t)16 << 10)
#define BRIEF_WARMUP_BYTES ((size_t)1 << 20)

#define TURN_SECONDS 0.002
#define SECONDS_PER_LIBRARY 0.2
/* Both even, so that each library goes first equally often. */
#define LEAST_ROUNDS 12
#define MOST_ROUNDS 200
#define RACE_ROUNDS 5

struct contest {
  struct trial *trial;
  struct pattern input;
  int libraries;
  bool batched;
};

static void keep_slowest(double *seconds, size_t count) {
  MPI_Allreduce(MPI_IN_PLACE, seconds, (int)count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

static double slowest_since(double start) {
  double seconds = seconds_now() - start;
  keep_slowest(&seconds, 1);
  return seconds;
}

/* The second barrier keeps a rank that is done from disturbing one that is still being timed. */
static double time_calls(struct trial *trial, enum library library, size_t calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = seconds_now();
  trial_call(trial, library, calls);
  double seconds = seconds_now() - start;
  MPI_Barrier(MPI_COMM_WORLD);
  return seconds;
}

/* The slowest rank's seconds for a call, averaged over the turn. */
static double take_turn(const struct contest *contest, enum library library, size_t first_call,
                        size_t calls) {
  struct trial *trial = contest->trial;
  size_t laps = contest->batched ? 1 : calls;
  double *seconds = job_allocate(laps, sizeof *seconds);
  for (size_t lap = 0; lap < laps; lap++) {
    trial_choose_root(trial, first_call + lap);
    if (contest->batched || trial_sends(trial))
      pattern_write(&contest->input, trial->call.send, trial->send_count);
    device_upload(trial);
    seconds[lap] = time_calls(trial, library, calls / laps);
  }
  keep_slowest(seconds, laps);
  double total = 0;
  for (size_t lap = 0; lap < laps; lap++)
    total += seconds[lap];
  free(seconds);
  return total / (double)calls;
}

/* Two rounds in a row have the same roots and opposite orders. */
static void play_round(const struct contest *contest, size_t round, size_t calls,
                       double seconds[LIBRARY_COUNT]) {
  size_t libraries = (size_t)contest->libraries;
  for (size_t turn = 0; turn < libraries; turn++) {
    enum library library = (round + turn) % libraries;
    seconds[library] = take_turn(contest, library, round / libraries * calls, calls);
  }
}

/* A batch must be long three times in a row: after one hiccup it would be left too short to hide
 * the ranks' uneven start. */
static size_t calls_that_fill_a_turn(const struct contest *contest) {
  size_t calls = 1;
  for (int long_rounds = 0; long_rounds < (contest->batched ? 3 : 1);) {
    double unused[LIBRARY_COUNT];
    double start = seconds_now();
    play_round(contest, 0, calls, unused);
    if (slowest_since(start) >= TURN_SECONDS * contest->libraries) {
      long_rounds++;
    } else {
      long_rounds = 0;
      calls *= 2;
    }
  }
  return calls;
}

static size_t calls_per_turn(const struct contest *contest, size_t timed_calls) {
  if (timed_calls == TIMING_AUTOMATIC)
    return calls_that_fill_a_turn(contest);
  /* Calls timed one by one lose nothing by being spread over the rounds, but a batch would. */
  if (contest->libraries > 1 && !contest->batched)
    return (timed_calls + LEAST_ROUNDS - 1) / LEAST_ROUNDS;
  return timed_calls;
}

static bool needs_round(const struct contest *contest, size_t rounds, size_t timed_calls,
                        double start) {
  if (timed_calls != TIMING_AUTOMATIC)
    return rounds < (contest->libraries > 1 ? LEAST_ROUNDS : 1);
  if (rounds < LEAST_ROUNDS || rounds % 2)
    return true;
  return rounds < MOST_ROUNDS && slowest_since(start) < SECONDS_PER_LIBRARY * contest->libraries;
}

static void choose_input(struct contest *contest) {
  const struct trial *trial = contest->trial;
  struct recipe recipe = {trial->type, trial->reduction, trial->call.nranks, trial->serial};
  pattern_of_input(&contest->input, &recipe, trial->call.rank);
  /* A batch in place reduces its own results, and only zero survives that under every reduction. */
  if (contest->batched && trial->call.in_place && trial->reduction)
    memset(contest->input.bytes, 0, sizeof contest->input.bytes);
}

static void warm_up(const struct contest *contest, size_t calls) {
  if (calls == TIMING_AUTOMATIC)
    calls = contest->trial->call.bytes < BRIEF_WARMUP_BYTES ? 20 : 1;
  double unused[LIBRARY_COUNT];
  if (calls > 0)
    play_round(contest, 0, calls, unused);
}

struct timing timing_measure(struct trial *trial, bool with_rival, size_t warmup_calls,
                             size_t timed_calls) {
  struct contest contest = {.trial = trial,
                            .libraries = with_rival ? 2 : 1,
                            .batched = trial->call.bytes < REWRITE_BYTES};
  choose_input(&contest);
  warm_up(&contest, warmup_calls);

  struct timing timing = {.calls_per_turn = calls_per_turn(&contest, timed_calls)};
  double eccl[MOST_ROUNDS];
  double rival[MOST_ROUNDS];
  double ratios[MOST_ROUNDS];
  double start = seconds_now();
  do {
    double seconds[LIBRARY_COUNT] = {0};
    play_round(&contest, timing.rounds, timing.calls_per_turn, seconds);
    eccl[timing.rounds] = seconds[LIBRARY_ECCL];
    rival[timing.rounds] = seconds[LIBRARY_RIVAL];
    ratios[timing.rounds] = seconds[LIBRARY_RIVAL] / seconds[LIBRARY_ECCL];
  } while (needs_round(&contest, ++timing.rounds, timed_calls, start));

  timing.seconds[LIBRARY_ECCL] = median(eccl, timing.rounds);
  timing.seconds[LIBRARY_RIVAL] = median(rival, timing.rounds);
  timing.ratio = median(ratios, timing.rounds);
  return timing;
}

struct lane {
  size_t calls;
  double seconds[RACE_ROUNDS];
};

static void race_in_placement(struct trial *trial, struct entrant *entrants, int count,
                              size_t timed_calls, double weight) {
  struct contest contest = {
      .trial = trial, .libraries = 1, .batched = trial->call.bytes < REWRITE_BYTES};
  choose_input(&contest);
  struct lane *lanes = job_allocate((size_t)count, sizeof *lanes);
  for (size_t round = 0; round < RACE_ROUNDS; round++) {
    for (int i = 0; i < count; i++) {
      if (entrants[i].has_retired)
        continue;
      trial->call.comm = entrants[i].comm;
      if (round == 0) {
        warm_up(&contest, TIMING_AUTOMATIC);
        lanes[i].calls = calls_per_turn(&contest, timed_calls);
      }
      lanes[i].seconds[round] = take_turn(&contest, LIBRARY_ECCL, round, lanes[i].calls);
    }
  }
  for (int i = 0; i < count; i++)
    entrants[i].seconds += weight * median(lanes[i].seconds, RACE_ROUNDS);
  free(lanes);
}

void timing_race(struct trial *trial, struct entrant *entrants, int count, size_t timed_calls) {
  for (int i = 0; i < count; i++)
    entrants[i].seconds = 0;
  int placements = trial_placements(trial);
  for (int placement = 0; placement < placements; placement++) {
    trial_place(trial, placement > 0);
    race_in_placement(trial, entrants, count, timed_calls, 1.0 / placements);
  }
}
