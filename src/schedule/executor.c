#include "schedule/executor.h"

#include "core/context.h"
#include "core/staging.h"
#include "fault/fault.h"

#include <stdlib.h>

static struct comm_context *context_of(struct task *task) {
  return CONTAINER_OF(task, struct comm_context, executor.task);
}

/* ---- Turns ---- */

static void plan_next_round(struct comm_context *context, const struct call *call) {
  struct executor *executor = &context->executor;
  executor->plan.call = call;
  executor->plan.count = executor->step = 0;
  executor->more_rounds = call->planner(&executor->plan, call, executor->round++);
  if (executor->plan.out_of_memory)
    fault_no_memory(context);
}

enum outcome { STUCK, MOVED, COMPLETE };

static enum outcome held_up(struct comm_context *context, struct request *request, bool moved) {
  int awaited = context->executor.stepper.awaited;
  if (context->shared->table.peers[awaited].status)
    fault_peer_absent(request, awaited);
  return moved ? MOVED : STUCK;
}

/* Runs at most one round. */
static enum outcome run_round(struct comm_context *context, struct request *request) {
  struct executor *executor = &context->executor;
  struct stepper *stepper = &executor->stepper;
  const struct call *call = &request->call;
  bool moved =
      executor->step == executor->plan.count && (!executor->round || executor->more_rounds);
  if (moved && !request->staging)
    plan_next_round(context, call);
  else if (moved && !staging_next_round(request))
    return STUCK;
  /* A staged call writes to a small window instead of its output. */
  stepper->is_nontemporal = call->is_nontemporal && !request->staging;
  int first_rank_index = stepper->rank_index;
  for (; executor->step < executor->plan.count && !context->error.result; executor->step++) {
    if (!steps_run(context, call, &executor->plan.steps[executor->step]))
      return held_up(context, request, moved || stepper->rank_index != first_rank_index);
    stepper->rank_index = 0;
    moved = true;
  }
  if (executor->step < executor->plan.count || executor->more_rounds ||
      executor->plan.out_of_memory)
    return MOVED;
  if (stepper->on_loan && !steps_settle(context))
    return held_up(context, request, moved);
  executor->round = 0;
  return COMPLETE;
}

static bool advance(struct task *task) {
  struct comm_context *context = context_of(task);
  struct executor *executor = &context->executor;
  struct request *request = LIST_FIRST(&executor->queue, struct request, link);
  enum outcome outcome =
      request && request->started && !context->error.result ? run_round(context, request) : STUCK;
  if (outcome != STUCK)
    request->stalled_since = 0;
  if (outcome == COMPLETE)
    task_finish(request, false);
  if (outcome == COMPLETE && executor->is_audit_due)
    mismatch_check_unread(context);
  if (context->error.result && executor->round) {
    steps_recall(context);
    executor->round = 0;
  }
  while (context->error.result && (request = LIST_FIRST(&executor->queue, struct request, link)))
    task_finish(request, true);
  request = LIST_FIRST(&executor->queue, struct request, link);
  if (!request || !request->started)
    task_retire(task);
  return outcome != STUCK;
}

void executor_resume(struct request *request, struct position position) {
  struct executor *executor = &request->context->executor;
  plan_next_round(request->context, &request->call);
  executor->step = position.step;
  executor->stepper.rank_index = position.rank_index;
}

static bool needs_absent_peer(struct comm_context *context, const struct step *step, int peer) {
  const struct peer *other = &context->shared->table.peers[peer];
  struct channel *channel = other->channels[context_channel_kind(context)];
  return other->status &&
         (step_sends(step) || !channel || !channel_peek(channel, &(struct frame){0}));
}

/* While the call waits for a slow peer, a later step of its round may need one that is gone. */
static void check_later_steps(struct comm_context *context, struct request *request) {
  const struct executor *executor = &context->executor;
  int first_index = executor->stepper.rank_index + 1;
  for (int number = executor->step; number < executor->plan.count; number++, first_index = 0) {
    const struct step *step = &executor->plan.steps[number];
    bool has_peers = step_sends(step) || step->kind == STEP_RECEIVE || step->kind == STEP_REDUCE;
    for (int index = first_index; has_peers && index < step->ranks.count; index++) {
      int peer = context_parent_rank(context, rank_in(&step->ranks, index));
      if (needs_absent_peer(context, step, peer)) {
        fault_peer_absent(request, peer);
        return;
      }
    }
  }
}

static void inspect(struct task *task, int64_t now) {
  struct comm_context *context = context_of(task);
  struct executor *executor = &context->executor;
  struct request *request = LIST_FIRST(&executor->queue, struct request, link);
  if (!request || !executor->round || (request->staging && staging_inspect(request, now)))
    return;
  if (request->stalled_since && context->has_failed_peer)
    check_later_steps(context, request);
  fault_inspect(request, executor->stepper.awaited, &executor->next_probe, now);
}

/* ---- The order of calls ---- */

static void record(struct executor *executor, struct signature *signature) {
  signature->sequence = ++executor->sequence;
  executor->history[signature->sequence % HISTORY_LENGTH] = *signature;
}

void executor_submit(struct request *request) {
  struct executor *executor = &request->context->executor;
  record(executor, &request->call.signature);
  list_append(&executor->queue, &request->link);
}

void executor_skip(struct comm_context *context) {
  record(&context->executor, &(struct signature){.collective = COLLECTIVE_REJECTED});
}

uint32_t executor_first_incomplete(const struct executor *executor) {
  const struct request *first = LIST_FIRST(&executor->queue, struct request, link);
  return first ? first->call.signature.sequence : executor->sequence + 1;
}

const struct signature *executor_call_at(const struct executor *executor, uint32_t sequence) {
  const struct signature *recent = &executor->history[sequence % HISTORY_LENGTH];
  if (recent->sequence == sequence && executor->sequence - sequence < HISTORY_LENGTH)
    return recent;
  /* A stream may be further behind its caller than the history is long. */
  const struct request *first = LIST_FIRST(&executor->queue, struct request, link);
  return first && first->call.signature.sequence == sequence ? &first->call.signature : NULL;
}

void executor_init(struct comm_context *context) {
  struct executor *executor = &context->executor;
  executor->task = (struct task){.shared = context->shared, .advance = advance, .inspect = inspect};
  list_init(&executor->task.link);
  list_init(&executor->queue);
}

bool executor_reserve(struct executor *executor, int size) {
  executor->stepper.operands = malloc((size_t)size * sizeof *executor->stepper.operands);
  return executor->stepper.operands != NULL;
}

void executor_free(struct executor *executor) {
  plan_free(&executor->plan);
  staging_free(executor->pipeline);
  free(executor->stepper.operands);
}
