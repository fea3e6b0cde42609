#include "schedule/plan.h"

#include <stdlib.h>

void plan_free(struct plan *plan) {
  free(plan->steps);
  free(plan->scratch);
}

bool plan_grow(struct plan *plan) {
  int capacity = 2 * plan->capacity + 8;
  struct step *steps = realloc(plan->steps, (size_t)capacity * sizeof *steps);
  if (!steps) {
    plan->out_of_memory = true;
    return false;
  }
  plan->steps = steps;
  plan->capacity = capacity;
  return true;
}

struct span plan_scratch(struct plan *plan, enum scratch_area area, struct span like,
                         bool is_accumulator) {
  if (!plan->scratch && !(plan->scratch = aligned_alloc(CACHE_LINE, SCRATCH_BYTES))) {
    plan->out_of_memory = true;
    return like;
  }
  like.data = plan->scratch + area * FRAME_MAX_BYTES;
  like.is_accumulator = is_accumulator;
  return like;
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
