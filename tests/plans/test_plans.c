/* Every algorithm in the table, checked symbolically for result, deadlock, bounds and zero copy.
 *
 * With few ranks, each placement runs at every length, in place and out of place. With more it runs
 * once, and the rest is drawn at random. Usage: test_plans [--all] [PART OF COLLECTIVE:ALGORITHM]
 * `--all` runs every combination, and at 4,096 ranks also the plans whose steps grow as n squared.
 */
#include "plans/scenario.h"
#include "support/check.h"
#include "support/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SMALL_JOB 64
#define HUGE_JOB 4096
/* Lengths of calls, as multiples of a short call's rounds. LONG lets a pipeline reach its steady
 * state, and FLOOD fills any window. */
#define LONG 3
#define FLOOD (WINDOW_FRAMES + 2)

static bool runs_all;

struct subject {
  char name[64];
  const struct algorithm *algorithm;
  uint64_t random;
  enum collective collective;
  int runs;
};

static struct outcome expect_correct(struct subject *subject, const struct scenario *scenario) {
  struct outcome outcome = scenario_run(scenario);
  if (*outcome.fault)
    fail_msg("%s", outcome.fault);
  assert_ptr_equal(outcome.algorithm, subject->algorithm);
  subject->runs++;
  return outcome;
}

static void check(struct subject *subject, struct scenario scenario, size_t length) {
  size_t count = scenario_count_for(scenario, length);
  if (!count)
    return;
  scenario.count = length > 1 ? count : length * (1 + draw_below(&subject->random, 40));
  expect_correct(subject, &scenario);
}

static struct scenario draw(struct subject *subject, int size, enum placement placement) {
  static const ecclDataType_t types[] = {ecclFloat32, ecclBfloat16, ecclFloat8e4m3, ecclComplex128,
                                         ecclInt64};
  uint64_t *random = &subject->random;
  struct scenario scenario = {subject->collective, size, placement,
                              .algorithm = subject->algorithm};
  scenario.ranks_per_host = 2 + (int)draw_below(random, (size_t)size / 2 + 1);
  scenario.type = types[draw_below(random, LENGTH(types))];
  scenario.root = (int)draw_below(random, (size_t)size);
  scenario.in_place = draw_below(random, 2);
  scenario.scales = !draw_below(random, 4);
  scenario.averages = scenario.type == ecclInt64;
  scenario.is_oversubscribed = draw_below(random, 2);
  scenario.deterministic = draw_below(random, 2) && !subject->algorithm->reorders;
  scenario.machine = (struct machine){
      {1 + (int)draw_below(random, 4), (int)draw_below(random, 4), (int)draw_below(random, 3)},
      .cores = (int)draw_below(random, 4) * (int)draw_below(random, 8),
      .deals_round_sockets = draw_below(random, 2)};
  static const size_t lookaheads[] = {0, 0, 1 * MIB, 1600 * KIB};
  scenario.lookahead_bytes =
      size > SMALL_JOB ? 0 : lookaheads[draw_below(random, LENGTH(lookaheads))];
  scenario.uses_fabric = draw_below(random, 2);
  return scenario;
}

/* The parts of the last socket are only partly filled, so the tree's branches differ in length. */
static void on_deep_hierarchies(struct subject *subject) {
  for (int variant = 0; variant < (SANITIZED ? 1 : 4); variant++) {
    struct scenario scenario = draw(subject, 59, variant % 2 ? ONE_HOST : FULL_HOSTS);
    scenario.ranks_per_host = 37;
    scenario.machine = (struct machine){{3, 2, 2}, 4, .deals_round_sockets = variant / 2};
    check(subject, scenario, LONG);
  }
}

static void in_stripes(struct subject *subject) {
  static const int sizes[] = {2, 5, 19};
  if (subject->collective == COLLECTIVE_BARRIER ||
      collective_traits[subject->collective].has_pairwise_counts)
    return;
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    struct scenario scenario = draw(subject, sizes[i], ONE_HOST);
    bool is_divided = !collective_traits[subject->collective].is_undivided;
    size_t bytes = 2 * MIB + draw_below(&subject->random, MIB);
    scenario.count = bytes / type_size(scenario.type) / (is_divided ? (size_t)sizes[i] : 1);
    scenario.stripes = 3;
    scenario.cached_chunk_bytes = 16 * KIB << draw_below(&subject->random, 5);
    CHECK(expect_correct(subject, &scenario).stripes > 1);
  }
}

/* An algorithm may be unable to run such a call, and another must then. Items of odd and of great
 * length are never split. */
static void with_a_function(struct subject *subject) {
  static const size_t widths[] = {1, 3, 50, ITEM_MAX_BYTES / sizeof(int32_t)};
  static const int sizes[] = {2, 5, 19};
  for (size_t i = 0; i < (SANITIZED ? 1 : 2) * LENGTH(widths) * LENGTH(sizes); i++) {
    struct scenario scenario = draw(subject, sizes[i % LENGTH(sizes)],
                                    (enum placement)draw_below(&subject->random, PLACEMENTS));
    scenario.type = ecclInt32;
    scenario.scales = scenario.averages = false;
    scenario.width = widths[i % LENGTH(widths)];
    scenario.commutes = draw_below(&subject->random, 2);
    scenario.count = 1 + draw_below(&subject->random, 3 + 256 * KIB / scenario.width);
    scenario.stripes = scenario.placement == ONE_HOST ? 3 : 0;
    struct outcome outcome = scenario_run(&scenario);
    if (*outcome.fault)
      fail_msg("%s, with width %zu", outcome.fault, scenario.width);
  }
}

static void on_up_to_64_ranks(void **state) {
  static const size_t lengths[] = {0, 1, LONG, FLOOD};
  struct subject *subject = *state;
  int few = SANITIZED ? 2 : 6;
  int most = SANITIZED ? FLAT_MAX_RANKS + 1 : SMALL_JOB;
  for (int size = 1; size <= most; size += SANITIZED ? size / 2 + 1 : 1) {
    for (enum placement placement = 0; placement < PLACEMENTS; placement++) {
      if (size > few && !runs_all) {
        bool is_long = (size + placement) % PLACEMENTS == 0;
        check(subject, draw(subject, size, placement), is_long ? LONG : 1);
        continue;
      }
      for (size_t variant = 0; variant < 2 * (LENGTH(lengths) - (size > FLAT_MAX_RANKS + 1));
           variant++) {
        struct scenario scenario = draw(subject, size, placement);
        scenario.in_place = variant % 2;
        check(subject, scenario, lengths[variant / 2]);
      }
    }
  }
  if (subject->algorithm->local_cost)
    on_deep_hierarchies(subject);
  in_stripes(subject);
  if (collective_traits[subject->collective].reduces)
    with_a_function(subject);
  assert_true(subject->runs > 0);
}

/* Whether the steps of all ranks together grow as the square of their number. */
static bool is_quadratic(const struct subject *subject) {
  struct scenario scenario = {subject->collective, SMALL_JOB,
                              ONE_RANK_A_HOST,     .count = 1,
                              .type = ecclFloat32, .algorithm = subject->algorithm};
  return scenario_run(&scenario).steps > SMALL_JOB * SMALL_JOB / 2;
}

static void on_4096_ranks(void **state) {
  struct subject *subject = *state;
  if (is_quadratic(subject)) {
    /* One chunk of each block, which already takes gigabytes to follow. */
    expect_correct(subject,
                   &(struct scenario){subject->collective, HUGE_JOB, FULL_HOSTS, 8, .count = 3,
                                      .type = ecclBfloat16, .algorithm = subject->algorithm});
    return;
  }
  subject->runs = 0;
  for (enum placement placement = ONE_RANK_A_HOST; placement <= INTERLEAVED; placement++) {
    struct scenario scenario = draw(subject, HUGE_JOB, placement);
    scenario.ranks_per_host = placement == FULL_HOSTS ? 8 : 100;
    check(subject, scenario, LONG);
  }
  assert_true(subject->runs > 0);
}

int main(int argc, char **argv) {
  enum { MAX_SUBJECTS = 128 };
  static struct subject subjects[MAX_SUBJECTS];
  static struct CMUnitTest small[MAX_SUBJECTS];
  static struct CMUnitTest huge[MAX_SUBJECTS];
  runs_all = argc > 1 && strcmp(argv[1], "--all") == 0;
  const char *word = argc > 1 + runs_all ? argv[1 + runs_all] : "";
  size_t count = 0;
  size_t huge_count = 0;
  for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
    for (const struct algorithm *const *entry = algorithm_table[collective]; *entry; entry++) {
      struct subject *subject = &subjects[count];
      *subject = (struct subject){.collective = collective, .algorithm = *entry};
      snprintf(subject->name, sizeof subject->name, "%s:%s", collective_traits[collective].name,
               (*entry)->name);
      subject->random = hash_bytes(HASH_START, subject->name, strlen(subject->name));
      if (!strstr(subject->name, word))
        continue;
      small[count++] =
          (struct CMUnitTest){subject->name, on_up_to_64_ranks, .initial_state = subject};
      if (!SANITIZED && !(*entry)->connects_all_ranks && (runs_all || !is_quadratic(subject)))
        huge[huge_count++] =
            (struct CMUnitTest){subject->name, on_4096_ranks, .initial_state = subject};
    }
  }
  CHECK(count > 0);
  return _cmocka_run_group_tests("1 to 64 ranks", small, count, NULL, NULL) ||
         (huge_count && _cmocka_run_group_tests("4,096 ranks", huge, huge_count, NULL, NULL));
}
