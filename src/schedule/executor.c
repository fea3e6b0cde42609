#include "schedule/executor.h"

#include "base/array.h"
#include "core/inline_wait.h"
#include "core/order.h"
#include "core/progress.h"
#include "core/team.h"
#include "core/waiter.h"
#include "fault/absent_peer.h"
#include "fault/device.h"
#include "fault/fault.h"
#include "fault/mismatch.h"
#include "fault/watchdog.h"
#include "schedule/parallel.h"
#include "schedule/scratch.h"
#include "schedule/staging.h"

#include <stdlib.h>
#include <string.h>

/* ---- The stripes of the running call ---- */

static int stripe_capacity(const struct executor *executor) {
  return executor->context->shared->table.stripes;
}

static bool create_stripes(struct executor *executor) {
  int count = stripe_capacity(executor);
  if (!(executor->stripes = calloc((size_t)count, sizeof(struct stripe *))))
    return false;
  executor->stripes[0] = &executor->first_stripe;
  for (int number = 1; number < count; number++) {
    struct stripe *stripe = executor->stripes[number] = calloc_apart(1, sizeof *stripe);
    if (!stripe || !stripe_init(stripe, executor->context, number))
      return false;
  }
  return true;
}

static void make_current(struct executor *executor, struct stripe *stripe,
                         const struct request *request) {
  executor->current = stripe;
  if (request->staging && !staging_begin(&executor->pipeline, request))
    fault_no_memory(executor->context);
}

static void begin_call(struct executor *executor, const struct request *request) {
  if (request->call.stripes > 1 && !executor->stripes && !create_stripes(executor)) {
    fault_no_memory(executor->context);
    return;
  }
  executor->context->is_in_collective = true;
  executor->are_peers_late = false;
  stripe_begin(&executor->first_stripe, request);
  for (int number = 1; number < request->call.stripes; number++)
    stripe_begin(executor->stripes[number], request);
  make_current(executor, &executor->first_stripe, request);
}

/* Returns false if all stripes are done. */
static bool find_current(struct executor *executor, const struct request *request) {
  while (executor->current->is_done) {
    int next = executor->current->number + 1;
    if (next == request->call.stripes)
      return false;
    make_current(executor, executor->stripes[next], request);
  }
  return true;
}

/* ---- One turn of the running call. Each function returns whether it made progress. ---- */

static bool advance_staged(struct executor *executor, const struct request *request) {
  struct stripe *stripe = executor->current;
  if (!stripe_needs_steps(stripe))
    return stripe_run_steps(stripe);
  const struct staging_batch *batch = staging_next_batch(executor->pipeline, &stripe->plan);
  if (!stripe_check_memory(stripe) || fault_check_device(request))
    return false;
  if (batch)
    stepper_set_steps(&stripe->stepper, batch->steps, batch->step_count);
  stripe->has_more_steps = !staging_is_complete(executor->pipeline);
  /* Otherwise the next batch's data is on its way from the device. */
  if (!batch && stripe->has_more_steps)
    return false;
  stripe_run_steps(stripe);
  return true;
}

static bool advance_only_stripe(struct executor *executor) {
  struct stripe *stripe = executor->current;
  if (stripe->plan.next_round)
    return stripe_advance(stripe);
  if (!stripe_load_round(stripe))
    return false;
  if (!stripe->has_more_steps && executor->context->uses_arena &&
      inline_is_allowed(executor->context))
    plan_cache_keep_steps(&executor->cache, &stripe->plan);
  stripe_run_steps(stripe);
  return true;
}

static bool advance_stripes(struct executor *executor, const struct request *request) {
  bool moved = false;
  if (!executor->are_peers_late && parallel_has_threads(request)) {
    moved = parallel_run(request, executor->stripes);
  } else if (library_lock_is_whole() || executor->current->number == 0) {
    moved = stripe_advance(executor->current);
  } else {
    struct arena *suspended = library_suspend();
    arena_lock(stripe_arena(executor->current));
    moved = stripe_advance(executor->current);
    library_unlock();
    library_resume(suspended);
  }
  executor->are_peers_late = !moved;
  return moved;
}

/* ---- The task ---- */

static void check_absent(struct request *request, int peer) {
  if (absent_peer_is_explained(request, peer))
    absent_peer_fail(request, peer);
}

/* Runs at most one round of the call, or one slice of its threads' time, so that other tasks get
 * their turns. Finishes the request if that was its last. Returns whether it made progress. */
static bool advance_call(struct executor *executor, struct request *request) {
  struct comm_context *context = request->context;
  if (!context->is_in_collective)
    begin_call(executor, request);
  if (context->error.result)
    return false;
  bool moved = false;
  if (request->staging)
    moved = advance_staged(executor, request);
  else if (request->call.stripes == 1)
    moved = advance_only_stripe(executor);
  else
    moved = advance_stripes(executor, request);

  if (!find_current(executor, request)) {
    context->is_in_collective = false;
    task_finish(request, false);
    mismatch_after_collective(context);
  } else if (!moved && !stripe_needs_steps(executor->current)) {
    int awaited = executor->current->stepper.awaited;
    if (comm_shared_peer_status(context->shared, awaited))
      check_absent(request, awaited);
  }
  return moved;
}

static void end_failed_calls(struct executor *executor, struct comm_context *context) {
  library_widen();
  if (context->is_in_collective) {
    stripe_abandon(&executor->first_stripe);
    for (int number = 1; number < order_first(context)->call.stripes; number++)
      stripe_abandon(executor->stripes[number]);
  }
  context->is_in_collective = false;
  for (struct request *request; (request = order_first(context));)
    task_finish(request, true);
}

static bool advance(struct task *task) {
  struct executor *executor = CONTAINER_OF(task, struct executor, task);
  struct comm_context *context = executor->context;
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
static bool needs_absent_peer(const struct stepper *stepper, const struct step *step, int peer) {
  struct channel *channel = stepper_channel_if_open(stepper, peer);
  return comm_shared_peer_status(stepper->context->shared, peer) &&
         (step_sends(step) || !channel || !channel_peek(channel, &(struct frame){0}));
}

/* While the call waits for a slow peer, a later step of its round may need a peer that is gone. */
static void check_later_steps(const struct stepper *stepper, struct request *request) {
  int first_index = stepper->rank_index + 1;
  for (const struct step *step = stepper->step; step < stepper->end; step++, first_index = 0) {
    for (int i = first_index; i < step->ranks.count; i++) {
      int peer = context_parent_rank(request->context, rank_in(&step->ranks, i));
      if (needs_absent_peer(stepper, step, peer)) {
        check_absent(request, peer);
        return;
      }
    }
  }
}

static void inspect(struct task *task, int64_t now) {
  const struct executor *executor = CONTAINER_OF(task, struct executor, task);
  struct request *request = order_first(executor->context);
  if (!executor->context->is_in_collective ||
      (request->staging && fault_inspect_device(request, now)))
    return;
  const struct stepper *stepper = &executor->current->stepper;
  if (request->stalled_since && fault_has_failed_peer(request->context))
    check_later_steps(stepper, request);
  request->peer = stepper->awaited;
  watchdog_inspect(request, now);
}

static int awaited(const struct task *task) {
  const struct executor *executor = CONTAINER_OF(task, struct executor, task);
  bool has_steps = executor->context->is_in_collective && !stripe_needs_steps(executor->current);
  return has_steps ? executor->current->stepper.awaited : -1;
}

bool executor_create(struct comm_context *context) {
  static const struct task_operations operations = {NULL, advance, inspect, awaited};
  struct executor *executor = context->executor = calloc_apart(1, sizeof *executor);
  if (!executor)
    return false;
  task_init(&executor->task, &operations, context->shared);
  executor->task.may_be_claimed = context->uses_arena;
  executor->context = context;
  return stripe_init(&executor->first_stripe, context, 0);
}

void executor_free(struct executor *executor) {
  if (!executor)
    return;
  assert(!task_is_scheduled(&executor->task));
  plan_cache_free(&executor->cache);
  stripe_free(&executor->first_stripe);
  for (int number = 1; executor->stripes && number < stripe_capacity(executor); number++) {
    if (executor->stripes[number])
      stripe_free(executor->stripes[number]);
    free(executor->stripes[number]);
  }
  free(executor->stripes);
  scratch_trim();
  teams_trim();
  free(executor->pipeline);
  free(executor);
}

void executor_submit(struct request *request) {
  struct comm_context *context = request->context;
  order_append(context, &request->call.signature);
  task_submit(&context->executor->task, request, &context->collectives);
}

/* ---- Running a cached plan inline ---- */

static void use_given_arrays(struct blocks *blocks, const struct blocks *given) {
  if (blocks->counts)
    *blocks = (struct blocks){given->counts, given->offsets, blocks->longest, blocks->total};
}

/* The cache entry may be replaced once the lock is released, so the call is planned again. */
__attribute__((noinline)) static void continue_as_request(struct executor *executor,
                                                          const struct cached_plan *cached,
                                                          const struct given_blocks *given,
                                                          struct error *error) {
  struct stepper *stepper = &executor->first_stripe.stepper;
  ptrdiff_t steps_done = stepper->step - cached->steps;
  struct request request = {REQUEST_COLLECTIVE, stepper->context, .call = cached->call};
  request.call.input = stepper->buffers[BUFFER_INPUT];
  request.call.output = stepper->buffers[BUFFER_OUTPUT];
  if (given) {
    use_given_arrays(&request.call.input_blocks, &given->input);
    use_given_arrays(&request.call.output_blocks, &given->output);
  }
  executor_submit(&request);
  begin_call(executor, &request);
  if (stripe_load_round(&executor->first_stripe))
    stepper->step += steps_done;
  progress_run(&request, error);
}

bool executor_run_cached(struct comm_context *context, const struct plan_key *key,
                         const void *input, void *output, const struct given_blocks *given,
                         struct error *error) {
  struct executor *executor = context->executor;
  const struct cached_plan *cached = plan_cache_find(&executor->cache, key);
  if (!cached || !cached_plan_suits(cached, input, output, given) || context->shared->outstanding)
    return false;

  struct stepper *stepper = &executor->first_stripe.stepper;
  assert(!context->is_in_collective && !stepper->rank_index);
  if (cached->uses_scratch &&
      !(stepper->buffers[BUFFER_SCRATCH] = scratch_acquire(comm_shared_arena(context->shared))))
    return false;
  stepper->call = &cached->call;
  stepper->header = signature_header_at(&cached->call.signature, context->sequence + 1);
  /* An empty buffer may be NULL, which memcpy does not take. Any other address will do. */
  stepper->buffers[BUFFER_INPUT] = input ? (char *)input : (char *)executor;
  stepper->buffers[BUFFER_OUTPUT] = output ? output : executor;
  stepper_set_steps(stepper, cached->steps, cached->step_count);
  error->result = ecclSuccess;
  if (steps_run_inline(stepper)) {
    order_append_header(context, &stepper->header);
    scratch_release(comm_shared_arena(context->shared), &stepper->buffers[BUFFER_SCRATCH]);
  } else {
    continue_as_request(executor, cached, given, error);
  }
  return true;
}
