#include "schedule/executor.h"

#include "base/array.h"
#include "core/inline_wait.h"
#include "core/order.h"
#include "core/progress.h"
#include "core/waiter.h"
#include "fault/absent_peer.h"
#include "fault/device.h"
#include "fault/fault.h"
#include "fault/mismatch.h"
#include "fault/watchdog.h"
#include "schedule/scratch.h"
#include "schedule/staging.h"

#include <stdlib.h>
#include <string.h>

/* ---- Giving the stepper its steps ---- */

static void set_steps(struct stepper *stepper, const struct step *steps, size_t count) {
  stepper->step = steps;
  stepper->end = count ? steps + count : steps;
}

static struct arena *arena_of(const struct executor *executor) {
  return comm_shared_arena(executor->task.shared);
}

static void begin_call(struct executor *executor, const struct request *request) {
  const struct call *call = &request->call;
  struct stepper *stepper = &executor->stepper;
  char *staging_memory = request->staging ? request->staging->memory : NULL;
  request->context->is_in_collective = executor->has_more_steps = true;
  plan_begin(&executor->plan, call);
  set_steps(stepper, NULL, 0);
  stepper->call = call;
  memcpy(&stepper->header, &call->signature, sizeof stepper->header);
  stepper->buffers[BUFFER_INPUT] = request->staging ? staging_memory : (char *)call->input;
  stepper->buffers[BUFFER_OUTPUT] = request->staging ? staging_memory : call->output;
  /* Staging memory is small and is read again at once, so it belongs in the cache. */
  stepper->is_nontemporal = call->is_nontemporal && !request->staging;
  if (request->staging && !staging_begin(&executor->pipeline, request))
    fault_no_memory(request->context);
}

static void end_call(struct executor *executor) {
  executor->stepper.context->is_in_collective = false;
  scratch_release(arena_of(executor), &executor->stepper.buffers[BUFFER_SCRATCH]);
}

/* Returns false, having failed the communicator, if the plan or its scratch memory did not fit. */
static bool check_memory(struct executor *executor) {
  char **scratch = &executor->stepper.buffers[BUFFER_SCRATCH];
  if (executor->plan.uses_scratch && !*scratch)
    *scratch = scratch_acquire(arena_of(executor));
  if (!executor->plan.out_of_memory && (*scratch || !executor->plan.uses_scratch))
    return true;
  fault_no_memory(executor->stepper.context);
  return false;
}

static bool load_round(struct executor *executor) {
  struct plan *plan = &executor->plan;
  plan_next_round(plan);
  if (!check_memory(executor))
    return false;
  set_steps(&executor->stepper, plan->steps, plan->count);
  executor->has_more_steps = plan->has_more_rounds;
  if (plan->next_round == 1 && !plan->has_more_rounds && executor->stepper.context->uses_arena &&
      inline_is_allowed(executor->stepper.context) && backoff_may_spin())
    plan_cache_keep_steps(&executor->cache, plan);
  return true;
}

/* Returns false while the next batch's data is on its way from the device. */
static bool load_staged_batch(struct executor *executor, const struct request *request) {
  const struct staging_batch *batch = staging_next_batch(executor->pipeline, &executor->plan);
  if (!check_memory(executor) || fault_check_device(request))
    return false;
  if (batch)
    set_steps(&executor->stepper, batch->steps, batch->step_count);
  executor->has_more_steps = !staging_is_complete(executor->pipeline);
  return batch || !executor->has_more_steps;
}

/* ---- The task ---- */

static void check_absent(struct request *request, int peer) {
  if (absent_peer_is_explained(request, peer))
    absent_peer_fail(request, peer);
}

/* Runs at most one round of the call, so that other tasks get their turns. Finishes the request if
 * that was its last. Returns whether it made progress. */
static bool advance_call(struct executor *executor, struct request *request) {
  struct comm_context *context = request->context;
  struct stepper *stepper = &executor->stepper;
  if (!context->is_in_collective)
    begin_call(executor, request);
  bool needs_steps = stepper->step == stepper->end && executor->has_more_steps;
  if (context->error.result ||
      (needs_steps &&
       !(request->staging ? load_staged_batch(executor, request) : load_round(executor))))
    return false;

  const struct step *step_before = stepper->step;
  int index_before = stepper->rank_index;
  if (!steps_run(stepper) || (!executor->has_more_steps && !steps_zero_copy_done(stepper))) {
    if (comm_shared_peer_status(context->shared, stepper->awaited))
      check_absent(request, stepper->awaited);
    return needs_steps || stepper->step != step_before || stepper->rank_index != index_before;
  }
  if (!executor->has_more_steps) {
    end_call(executor);
    task_finish(request, false);
    mismatch_after_collective(context);
  }
  return true;
}

static void end_failed_calls(struct executor *executor, struct comm_context *context) {
  if (context->is_in_collective)
    steps_reclaim(&executor->stepper);
  end_call(executor);
  for (struct request *request; (request = order_first(context));)
    task_finish(request, true);
}

static bool advance(struct task *task) {
  struct executor *executor = CONTAINER_OF(task, struct executor, task);
  struct comm_context *context = executor->stepper.context;
  struct request *request = order_first(context);
  bool moved =
      request && request->started && !context->error.result && advance_call(executor, request);
  if (moved)
    request->stalled_since = 0;
  if (context->error.result)
    end_failed_calls(executor, context);
  request = order_first(context);
  if (!request || !request->started)
    task_unschedule(task);
  return moved;
}

/* A frame that a peer sent before it went away can still be received. */
static bool needs_absent_peer(const struct comm_context *context, const struct step *step,
                              int peer) {
  struct channel *channel = context_channel_if_open(context, peer);
  return comm_shared_peer_status(context->shared, peer) &&
         (step_sends(step) || !channel || !channel_peek(channel, &(struct frame){0}));
}

/* While the call waits for a slow peer, a later step of its round may need a peer that is gone. */
static void check_later_steps(const struct stepper *stepper, struct request *request) {
  int first_index = stepper->rank_index + 1;
  for (const struct step *step = stepper->step; step < stepper->end; step++, first_index = 0) {
    for (int i = first_index; i < step->ranks.count; i++) {
      int peer = context_parent_rank(request->context, rank_in(&step->ranks, i));
      if (needs_absent_peer(request->context, step, peer)) {
        check_absent(request, peer);
        return;
      }
    }
  }
}

static void inspect(struct task *task, int64_t now) {
  const struct stepper *stepper = &CONTAINER_OF(task, struct executor, task)->stepper;
  struct request *request = order_first(stepper->context);
  if (!stepper->context->is_in_collective ||
      (request->staging && fault_inspect_device(request, now)))
    return;
  if (request->stalled_since && fault_has_failed_peer(request->context))
    check_later_steps(stepper, request);
  request->peer = stepper->awaited;
  watchdog_inspect(request, now);
}

bool executor_create(struct comm_context *context) {
  static const struct task_operations operations = {.advance = advance, .inspect = inspect};
  struct executor *executor = context->executor = calloc_apart(1, sizeof *executor);
  if (!executor)
    return false;
  task_init(&executor->task, &operations, context->shared);
  executor->task.may_be_claimed = context->uses_arena;
  executor->stepper.context = context;
  executor->stepper.operands = calloc_apart((size_t)context->size, sizeof(void *));
  return executor->stepper.operands != NULL;
}

void executor_free(struct executor *executor) {
  if (!executor)
    return;
  assert(!task_is_scheduled(&executor->task));
  plan_cache_free(&executor->cache);
  plan_free(&executor->plan);
  scratch_trim();
  free(executor->stepper.operands);
  free(executor->pipeline);
  free(executor);
}

void executor_submit(struct request *request) {
  struct comm_context *context = request->context;
  order_append(context, &request->call.signature);
  task_submit(&context->executor->task, request, &context->collectives);
}

/* ---- Running a cached plan inline ---- */

/* The cache entry may be replaced once the lock is released, so the call is planned again. */
__attribute__((noinline)) static void continue_as_request(struct executor *executor,
                                                          const struct cached_plan *cached,
                                                          struct error *error) {
  struct stepper *stepper = &executor->stepper;
  ptrdiff_t steps_done = stepper->step - cached->steps;
  struct request request = {REQUEST_COLLECTIVE, stepper->context, .call = cached->call};
  request.call.input = stepper->buffers[BUFFER_INPUT];
  request.call.output = stepper->buffers[BUFFER_OUTPUT];
  executor_submit(&request);
  begin_call(executor, &request);
  if (load_round(executor))
    stepper->step += steps_done;
  progress_run(&request, error);
}

bool executor_run_cached(struct comm_context *context, const struct plan_key *key,
                         const void *input, void *output, struct error *error) {
  struct executor *executor = context->executor;
  const struct cached_plan *cached = plan_cache_find(&executor->cache, key);
  if (!cached || !cached->has_steps || !cached_plan_suits(cached, input, output) ||
      context->shared->outstanding)
    return false;

  struct stepper *stepper = &executor->stepper;
  assert(!context->is_in_collective && !stepper->rank_index);
  if (cached->uses_scratch && !(stepper->buffers[BUFFER_SCRATCH] = scratch_acquire(arena_of(executor))))
    return false;
  stepper->call = &cached->call;
  stepper->header = signature_header_at(&cached->call.signature, context->sequence + 1);
  /* An empty buffer may be NULL, which memcpy does not take. Any other address will do. */
  stepper->buffers[BUFFER_INPUT] = input ? (char *)input : (char *)executor;
  stepper->buffers[BUFFER_OUTPUT] = output ? output : executor;
  set_steps(stepper, cached->steps, cached->step_count);
  error->result = ecclSuccess;
  if (steps_run_inline(stepper)) {
    order_append_header(context, &stepper->header);
    scratch_release(arena_of(executor), &stepper->buffers[BUFFER_SCRATCH]);
  } else {
    continue_as_request(executor, cached, error);
  }
  return true;
}
