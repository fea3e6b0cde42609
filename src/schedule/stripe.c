#include "schedule/stripe.h"

#include "base/array.h"
#include "core/staging.h"
#include "fault/fault.h"
#include "schedule/scratch.h"

bool stripe_init(struct stripe *stripe, struct comm_context *context, int number) {
  stripe->number = number;
  stripe->is_done = true;
  stripe->stepper.context = context;
  stripe->stepper.channel_kind =
      number ? channel_kind_of_stripe(number) : context_channel_kind(context);
  stripe->stepper.operands = calloc_apart((size_t)context->size, sizeof(void *));
  return stripe->stepper.operands != NULL;
}

void stripe_free(struct stripe *stripe) {
  plan_free(&stripe->plan);
  free(stripe->stepper.operands);
}

struct arena *stripe_arena(const struct stripe *stripe) {
  return peer_table_arena(&stripe->stepper.context->shared->table, stripe->stepper.channel_kind);
}

void stripe_begin(struct stripe *stripe, const struct request *request) {
  const struct call *call = &request->call;
  if (call->stripes > 1) {
    stripe->call = *call;
    call_select_stripe(&stripe->call, stripe->number);
    call = &stripe->call;
  }
  struct stepper *stepper = &stripe->stepper;
  char *staging_memory = request->staging ? request->staging->memory : NULL;
  stripe->has_more_steps = true;
  stripe->is_done = false;
  plan_begin(&stripe->plan, call);
  stepper_set_steps(stepper, NULL, 0);
  stepper->call = call;
  memcpy(&stepper->header, &call->signature, sizeof stepper->header);
  stepper->buffers[BUFFER_INPUT] = request->staging ? staging_memory : (char *)call->input;
  stepper->buffers[BUFFER_OUTPUT] = request->staging ? staging_memory : call->output;
  /* Staging memory is small and is read again at once, so it belongs in the cache. */
  stepper->is_nontemporal = call->is_nontemporal && !request->staging;
}

bool stripe_check_memory(struct stripe *stripe) {
  char **scratch = &stripe->stepper.buffers[BUFFER_SCRATCH];
  if (stripe->plan.uses_scratch && !*scratch)
    *scratch = scratch_acquire(stripe_arena(stripe));
  if (!stripe->plan.out_of_memory && (*scratch || !stripe->plan.uses_scratch))
    return true;
  fault_no_memory(stripe->stepper.context);
  return false;
}

bool stripe_load_round(struct stripe *stripe) {
  struct plan *plan = &stripe->plan;
  plan_next_round(plan);
  if (!stripe_check_memory(stripe))
    return false;
  stepper_set_steps(&stripe->stepper, plan->steps, plan->count);
  stripe->has_more_steps = plan->has_more_rounds;
  return true;
}

static void end(struct stripe *stripe) {
  stripe->is_done = true;
  scratch_release(stripe_arena(stripe), &stripe->stepper.buffers[BUFFER_SCRATCH]);
}

bool stripe_run_steps(struct stripe *stripe) {
  struct stepper *stepper = &stripe->stepper;
  const struct step *step_before = stepper->step;
  int index_before = stepper->rank_index;
  if (!steps_run(stepper) || (!stripe->has_more_steps && !steps_zero_copy_done(stepper)))
    return stepper->step != step_before || stepper->rank_index != index_before;
  if (!stripe->has_more_steps)
    end(stripe);
  return true;
}

bool stripe_advance(struct stripe *stripe) {
  bool loads = stripe_needs_steps(stripe);
  if (loads && !stripe_load_round(stripe))
    return false;
  return stripe_run_steps(stripe) || loads;
}

void stripe_abandon(struct stripe *stripe) {
  steps_reclaim(&stripe->stepper);
  end(stripe);
}
