#include "schedule/plan.h"

#include "base/array.h"

#include <stdlib.h>

void plan_begin(struct plan *plan, const struct call *call) {
  plan->call = call;
  plan->next_round = plan->count = 0;
  plan->has_more_rounds = true;
  plan->uses_scratch = false;
}

void plan_next_round(struct plan *plan) {
  plan->count = 0;
  plan->has_more_rounds = plan->call->planner(plan, plan->call, plan->next_round++);
}

void plan_free(struct plan *plan) {
  free(plan->steps);
}

bool plan_grow(struct plan *plan) {
  if (!ARRAY_RESERVE(plan->steps, plan->capacity, plan->count + 1))
    plan->out_of_memory = true;
  return !plan->out_of_memory;
}

struct span plan_accumulator_operand(struct plan *plan, struct span input) {
  const struct call *call = plan->call;
  bool scales = call->signature.op == SIGNATURE_PREMUL_SUM;
  if (!scales && call->accumulator_size == call->element_size) {
    input.is_accumulator = true;
    return input;
  }
  struct span operand = plan_scratch(plan, SCRATCH_OPERAND, input, true);
  plan_add(plan, scales ? STEP_SCALE : STEP_REDUCE, only(call->rank), input, operand);
  return operand;
}
