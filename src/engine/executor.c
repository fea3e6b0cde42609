#include "engine/executor.h"

#include "base/lock.h"
#include "engine/context.h"
#include "engine/failure.h"

#include <stdlib.h>

static struct context *context_of(struct task *task) {
  return CONTAINER_OF(task, struct context, executor.task);
}

static struct channel *channel_to(struct context *context, int rank) {
  int peer = context->executor.awaited = context_family_rank(context, rank);
  return mailbox_channel(&context->family->mailbox, peer,
                         context->is_pair ? LANE_PAIR : LANE_COLLECTIVE);
}

/* The signature on frames to or from `rank`, whose share of the buffer is in `blocks`. */
static struct signature signature_with(const struct call *call, const struct blocks *blocks,
                                       int rank) {
  struct signature signature = call->signature;
  if (signature.collective == COLLECTIVE_ALL_TO_ALL_V)
    signature.count = block_count(blocks, rank);
  return signature;
}

/* ---- Steps. Each returns whether it is done, and otherwise is called again. ---- */

static bool run_send(struct context *context, const struct call *call, const struct step *step) {
  struct executor *executor = &context->executor;
  struct parcel *parcel = &executor->parcel;
  parcel->payload = step->from.data;
  parcel->frame.bytes = (uint32_t)span_bytes(call, step->from);
  for (; executor->rank_index < step->ranks.count; executor->rank_index++) {
    int rank = step->ranks.first + executor->rank_index * step->ranks.stride;
    if (rank == call->rank)
      continue;
    struct channel *channel = channel_to(context, rank);
    if (!channel)
      return false;
    struct signature signature = signature_with(call, &call->input_blocks, rank);
    memcpy(&parcel->frame.label, &signature, sizeof signature);
    if (!channel_send(channel, parcel)) {
      executor->awaited = parcel->waits_for;
      return false;
    }
  }
  parcel->staged = false;
  return true;
}

/* The channel from `rank`, once its next frame is there and is the one that this call expects. */
static struct channel *expect(struct context *context, const struct call *call, int rank,
                              size_t bytes) {
  struct channel *channel = channel_to(context, rank);
  struct frame frame;
  if (!channel || !channel->transport->peek(channel, &frame))
    return NULL;
  struct signature expected = signature_with(call, &call->output_blocks, rank);
  if (memcmp(&frame.label, &expected, sizeof expected) == 0 && frame.bytes == bytes)
    return channel;
  struct signature found;
  memcpy(&found, &frame.label, sizeof found);
  failure_foreign_frame(context, &expected, channel->peer, &found);
  return NULL;
}

static bool run_receive(struct context *context, const struct call *call, const struct step *step) {
  struct channel *channel = expect(context, call, step->ranks.first, span_bytes(call, step->to));
  if (!channel || !channel->transport->copy_out(channel, step->to.data))
    return false;
  channel->transport->release(channel);
  return true;
}

static void fold(const struct call *call, const struct step *step, const void *const *operands) {
  bool scaled = call->signature.op == SIGNATURE_PREMUL_SUM;
  struct fold how = {.type = (ecclDataType_t)call->signature.type,
                     .op = scaled ? ecclSum : (ecclRedOp_t)call->signature.op,
                     .wide_sources = step->from.wide,
                     .partial = step->to.wide,
                     .ranks = call->size};
  bool bulk = library_is_bulk(span_bytes(call, step->from) * (size_t)step->ranks.count);
  if (bulk)
    library_unlock();
  if (step->kind == STEP_SCALE)
    reduce_scale(how.type, step->to.data, step->from.data, call->scalar, step->to.count);
  else
    reduce_fold(&how, step->to.data, operands, step->ranks.count, step->to.count);
  if (bulk)
    library_lock();
}

/* Reduces straight out of the transports' memory. */
static bool run_reduce(struct context *context, const struct call *call, const struct step *step) {
  struct executor *executor = &context->executor;
  for (; executor->rank_index < step->ranks.count; executor->rank_index++) {
    int rank = step->ranks.first + executor->rank_index * step->ranks.stride;
    const void *operand = step->from.data;
    if (rank != call->rank) {
      struct channel *channel = expect(context, call, rank, span_bytes(call, step->from));
      if (!channel || !(operand = channel->transport->borrow(channel)))
        return false;
    }
    executor->operands[executor->rank_index] = operand;
  }
  fold(call, step, executor->operands);
  for (int i = 0, rank = step->ranks.first; i < step->ranks.count;
       i++, rank += step->ranks.stride) {
    if (rank != call->rank) {
      struct channel *channel = channel_to(context, rank);
      channel->transport->release(channel);
    }
  }
  return true;
}

static bool run_step(struct context *context, const struct call *call, const struct step *step) {
  switch (step->kind) {
  case STEP_SEND:
    return run_send(context, call, step);
  case STEP_RECEIVE:
    return run_receive(context, call, step);
  case STEP_REDUCE:
    return run_reduce(context, call, step);
  case STEP_SCALE:
    fold(call, step, NULL);
    return true;
  case STEP_COPY:
    library_copy(step->to.data, step->from.data, span_bytes(call, step->to));
    return true;
  }
  return false;
}

/* ---- Turns ---- */

static void plan_next_round(struct context *context, const struct call *call) {
  struct executor *executor = &context->executor;
  executor->plan.call = call;
  executor->plan.count = executor->step = 0;
  executor->more_rounds = call->planner(&executor->plan, call, executor->round++);
  if (executor->plan.out_of_memory)
    failure_no_memory(context);
}

/* Runs at most one round, and returns whether anything moved. */
static bool run_round(struct context *context, struct request *request) {
  struct executor *executor = &context->executor;
  const struct call *call = &request->call;
  if (executor->step == executor->plan.count)
    plan_next_round(context, call);
  int first_step = executor->step;
  int first_rank_index = executor->rank_index;
  for (; executor->step < executor->plan.count && !context->error.result; executor->step++) {
    if (!run_step(context, call, &executor->plan.steps[executor->step])) {
      if (context->family->mailbox.peers[executor->awaited].absence)
        failure_peer_absent(request, executor->awaited);
      return executor->step != first_step || executor->rank_index != first_rank_index;
    }
    executor->rank_index = 0;
  }
  if (executor->step == executor->plan.count && !executor->more_rounds &&
      !executor->plan.out_of_memory) {
    executor->round = 0;
    task_finish(request, false);
  }
  return true;
}

static bool advance(struct task *task) {
  struct context *context = context_of(task);
  struct list *queue = &context->executor.queue;
  struct request *request = LIST_FIRST(queue, struct request, link);
  bool moved = request && request->started && !context->error.result && run_round(context, request);
  if (moved)
    request->stalled_since = 0;
  while (context->error.result && (request = LIST_FIRST(queue, struct request, link)))
    task_finish(request, true);
  request = LIST_FIRST(queue, struct request, link);
  if (!request || !request->started)
    task_retire(task);
  return moved;
}

static void inspect(struct task *task, int64_t now) {
  struct executor *executor = &context_of(task)->executor;
  struct request *request = LIST_FIRST(&executor->queue, struct request, link);
  if (request && request->started && executor->step < executor->plan.count)
    failure_inspect(request, executor->awaited, &executor->next_probe, now);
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

void executor_skip(struct context *context) {
  record(&context->executor, &(struct signature){.collective = COLLECTIVE_REJECTED});
}

const struct signature *executor_recall(const struct executor *executor, uint32_t sequence) {
  const struct signature *recent = &executor->history[sequence % HISTORY_LENGTH];
  if (recent->sequence == sequence && executor->sequence - sequence < HISTORY_LENGTH)
    return recent;
  /* A stream may be further behind its caller than the history is long. */
  const struct request *first = LIST_FIRST(&executor->queue, struct request, link);
  return first && first->call.signature.sequence == sequence ? &first->call.signature : NULL;
}

void executor_init(struct context *context) {
  struct executor *executor = &context->executor;
  executor->task = (struct task){.family = context->family, .advance = advance, .inspect = inspect};
  list_init(&executor->task.link);
  list_init(&executor->queue);
}

bool executor_reserve(struct executor *executor, int size) {
  executor->operands = malloc((size_t)size * sizeof *executor->operands);
  return executor->operands != NULL;
}

void executor_free(struct executor *executor) {
  plan_free(&executor->plan);
  free(executor->operands);
}
