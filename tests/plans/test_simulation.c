/* The simulation finds each kind of fault in a plan that has it. */
#include "plans/scenario.h"
#include "support/check.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct span input(const struct call *call) {
  return input_chunk(call, 0, 0);
}

static struct span output(const struct call *call) {
  return output_chunk(call, 0, 0);
}

static bool sound(struct plan *plan, const struct call *call, size_t round) {
  plan_send(plan, everyone(call), input_chunk(call, 0, round));
  plan_reduce(plan, everyone(call), input_chunk(call, 0, round), output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static bool waits_first(struct plan *plan, const struct call *call, size_t round) {
  plan_receive(plan, rank_after(call, call->rank, 1), output(call));
  return sound(plan, call, round);
}

/* Right with unlimited buffering. */
static bool floods(struct plan *plan, const struct call *call, size_t round) {
  for (round = 0; round == 0 || has_chunk_after(call, round - 1); round++)
    plan_send(plan, everyone(call), input_chunk(call, 0, round));
  for (round = 0; round == 0 || has_chunk_after(call, round - 1); round++)
    plan_reduce(plan, everyone(call), input_chunk(call, 0, round), output_chunk(call, 0, round));
  return false;
}

static bool leaves_a_frame(struct plan *plan, const struct call *call, size_t round) {
  sound(plan, call, round);
  plan_send(plan, only(0), output(call));
  return false;
}

static bool stops_early(struct plan *plan, const struct call *call, size_t round) {
  sound(plan, call, round);
  return false;
}

static bool omits_a_rank(struct plan *plan, const struct call *call, size_t round) {
  (void)round;
  plan_send(plan, only(rank_after(call, call->rank, -1)), input(call));
  plan_reduce(plan, both(call->rank, rank_after(call, call->rank, 1)), input(call), output(call));
  return false;
}

static bool folds_backwards(struct plan *plan, const struct call *call, size_t round) {
  (void)round;
  plan_send(plan, everyone(call), input(call));
  struct ranks backwards = {NULL, call->size - 1, -1, call->size};
  plan_reduce(plan, call->rank ? backwards : everyone(call), input(call), output(call));
  return false;
}

static bool rounds_twice(struct plan *plan, const struct call *call, size_t round) {
  sound(plan, call, round);
  plan_reduce(plan, only(call->rank), output(call), output(call));
  return false;
}

static bool mixes_chunks(struct plan *plan, const struct call *call, size_t round) {
  plan_send(plan, everyone(call), input_chunk(call, 0, round + 1));
  plan_reduce(plan, everyone(call), input(call), output(call));
  return false;
}

static bool overruns(struct plan *plan, const struct call *call, size_t round) {
  plan_copy(plan, input(call), span_part(call, output(call), 1, output(call).count));
  return sound(plan, call, round);
}

static bool reads_unwritten(struct plan *plan, const struct call *call, size_t round) {
  plan_copy(plan, plan_scratch(plan, SCRATCH_PACK, input(call), false), output(call));
  return sound(plan, call, round);
}

static bool uses_an_answers_place(struct plan *plan, const struct call *call, size_t round) {
  if (call->rank > 0) {
    plan_send_for_reply(plan, 0, input(call), output(call));
    plan_copy(plan, input(call), output(call));
    plan_receive(plan, 0, output(call));
  } else {
    plan_reduce(plan, everyone(call), input(call), output(call));
    plan_reply(plan, everyone(call), output(call));
  }
  return has_chunk_after(call, round);
}

static bool does_nothing(struct plan *plan, const struct call *call, size_t round) {
  (void)plan;
  return has_chunk_after(call, round);
}

static const struct algorithm *all_reduce_named(const char *name) {
  const struct algorithm *const *entry = algorithm_table[COLLECTIVE_ALL_REDUCE];
  while (strcmp((*entry)->name, name) != 0)
    entry++;
  return *entry;
}

static void faults_are_found(void **state) {
  (void)state;
  const struct algorithm *star = all_reduce_named("star");
  const struct algorithm *doubling = all_reduce_named("doubling");
  const struct {
    const char *fault;
    struct scenario scenario;
  } cases[] = {
      {"", {.saboteur = sound, .count = MIB}},
      {"", {.saboteur = floods}},
      {"deadlock", {.saboteur = floods, .count = MIB}},
      {"deadlock", {.saboteur = waits_first}},
      {"nobody takes", {.saboteur = leaves_a_frame}},
      {"wrong result", {.saboteur = stops_early, .count = MIB}},
      {"wrong result", {.saboteur = omits_a_rank}},
      {"wrong result", {.saboteur = sound, .scales = true}},
      {"rank order", {.saboteur = folds_backwards}},
      {"other bits", {.saboteur = folds_backwards, .algorithm = doubling}},
      {"has been rounded", {.saboteur = rounds_twice}},
      {"do not belong together", {.saboteur = mixes_chunks, .count = MIB}},
      {"writes outside", {.saboteur = overruns}},
      {"hold nothing", {.saboteur = reads_unwritten}},
      {"may still be reading", {.saboteur = sound, .in_place = true}},
      {"has not kept the place", {.saboteur = uses_an_answers_place}},
      {"without having heard", {COLLECTIVE_BARRIER, .saboteur = does_nothing}},
  };
  for (size_t i = 0; i < LENGTH(cases); i++) {
    struct scenario scenario = cases[i].scenario;
    scenario.size = 3;
    scenario.type = ecclFloat32;
    scenario.count = scenario.count ? scenario.count : 5;
    scenario.algorithm = scenario.algorithm ? scenario.algorithm : star;
    struct outcome outcome = scenario_run(&scenario);
    if (!strstr(outcome.fault, cases[i].fault) || !*outcome.fault != !*cases[i].fault)
      fail_msg("case %zu: \"%s\" instead of \"%s\"", i, outcome.fault, cases[i].fault);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(faults_are_found)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
