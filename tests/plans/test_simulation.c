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

static bool correct(struct plan *plan, const struct call *call, size_t round) {
  plan_send(plan, everyone(call), input_chunk(call, 0, round));
  plan_reduce(plan, everyone(call), input_chunk(call, 0, round), output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static bool waits_first(struct plan *plan, const struct call *call, size_t round) {
  plan_receive(plan, rank_after(call, call->rank, 1), output(call));
  return correct(plan, call, round);
}

/* This plan would be correct if buffering were unlimited. */
static bool floods(struct plan *plan, const struct call *call, size_t round) {
  for (round = 0; round == 0 || has_chunk_after(call, round - 1); round++)
    plan_send(plan, everyone(call), input_chunk(call, 0, round));
  for (round = 0; round == 0 || has_chunk_after(call, round - 1); round++)
    plan_reduce(plan, everyone(call), input_chunk(call, 0, round), output_chunk(call, 0, round));
  return false;
}

static bool leaves_a_frame(struct plan *plan, const struct call *call, size_t round) {
  correct(plan, call, round);
  plan_send(plan, only(0), output(call));
  return false;
}

static bool stops_early(struct plan *plan, const struct call *call, size_t round) {
  correct(plan, call, round);
  return false;
}

static bool omits_a_rank(struct plan *plan, const struct call *call, size_t round) {
  (void)round;
  plan_send(plan, only(rank_after(call, call->rank, -1)), input(call));
  plan_reduce(plan, both(call->rank, rank_after(call, call->rank, 1)), input(call), output(call));
  return false;
}

static bool reduces_backwards(struct plan *plan, const struct call *call, size_t round) {
  (void)round;
  plan_send(plan, everyone(call), input(call));
  struct ranks backwards = {NULL, call->size - 1, -1, call->size, NULL};
  plan_reduce(plan, call->rank ? backwards : everyone(call), input(call), output(call));
  return false;
}

static bool rounds_twice(struct plan *plan, const struct call *call, size_t round) {
  correct(plan, call, round);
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
  return correct(plan, call, round);
}

static bool reads_unwritten(struct plan *plan, const struct call *call, size_t round) {
  plan_copy(plan, plan_scratch(plan, SCRATCH_PACK, input(call), false), output(call));
  return correct(plan, call, round);
}

static bool overwrites_a_reply_buffer(struct plan *plan, const struct call *call, size_t round) {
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
      {"", {.faulty_planner = correct, .count = MIB}},
      {"", {.faulty_planner = floods}},
      {"deadlock", {.faulty_planner = floods, .count = MIB}},
      {"deadlock", {.faulty_planner = waits_first}},
      {"nobody receives", {.faulty_planner = leaves_a_frame}},
      {"wrong result", {.faulty_planner = stops_early, .count = MIB}},
      {"wrong result", {.faulty_planner = omits_a_rank}},
      {"wrong result", {.faulty_planner = correct, .scales = true}},
      {"rank order", {.faulty_planner = reduces_backwards}},
      {"other bits", {.faulty_planner = reduces_backwards, .algorithm = doubling}},
      {"has been rounded", {.faulty_planner = rounds_twice}},
      {"do not belong together", {.faulty_planner = mixes_chunks, .count = MIB}},
      {"writes outside", {.faulty_planner = overruns}},
      {"hold nothing", {.faulty_planner = reads_unwritten}},
      {"may still be reading", {.faulty_planner = correct, .in_place = true}},
      {"has overwritten or moved", {.faulty_planner = overwrites_a_reply_buffer}},
      {"without having heard", {COLLECTIVE_BARRIER, .faulty_planner = does_nothing}},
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
