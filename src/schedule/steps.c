#include "schedule/steps.h"

#include "base/lock.h"
#include "base/nontemporal.h"
#include "core/context.h"
#include "fault/fault.h"
#include "memory/mapping.h"

static struct channel *channel_to(struct comm_context *context, int rank) {
  int peer = context->executor.stepper.awaited = context_parent_rank(context, rank);
  return peer_table_channel(&context->shared->table, peer, context_channel_kind(context));
}

/* The label on frames to or from `rank`, whose share of the buffer is in `blocks`. */
static struct frame_header header_with(const struct call *call, const struct blocks *blocks,
                                       int rank) {
  struct frame_header header;
  memcpy(&header, &call->signature, sizeof header);
  if (call->signature.collective == COLLECTIVE_ALL_TO_ALL_V)
    header.words[offsetof(struct signature, count) / sizeof *header.words] =
        block_count(blocks, rank);
  return header;
}

static void note_loan(struct stepper *stepper, struct channel *channel) {
  if (!channel->last_zero_copy) {
    channel->next_zero_copy = stepper->on_loan;
    stepper->on_loan = channel;
  }
  channel->last_zero_copy = stepper->send.zero_copy_id;
  stepper->send.zero_copy_id = 0;
}

/* A peer may write only where a failure can replace the pages without harm to their other contents.
 */
static bool has_own_pages(const struct call *call, struct span span) {
  uintptr_t start = (uintptr_t)span.data;
  uintptr_t output = (uintptr_t)call->output;
  return start - start % page_bytes() >= output &&
         round_up(start + span_bytes(call, span), page_bytes()) <=
             output + call->output_blocks.total * call->element_size;
}

static bool run_send(struct comm_context *context, const struct call *call,
                     const struct step *step) {
  struct stepper *stepper = &context->executor.stepper;
  struct send_request *send = &stepper->send;
  send->payload = step->from.data;
  send->frame.bytes = (uint32_t)span_bytes(call, step->from);
  send->is_for_several = step->ranks.count > 2;
  send->allows_zero_copy =
      call->allows_zero_copy && !plan_is_scratch(&context->executor.plan, step->from);
  send->reply_to =
      step->kind == STEP_SEND_FOR_REPLY && has_own_pages(call, step->to) ? step->to.data : NULL;
  send->is_reply = step->kind == STEP_REPLY;
  for (; stepper->rank_index < step->ranks.count; stepper->rank_index++) {
    int rank = rank_in(&step->ranks, stepper->rank_index);
    if (rank == call->rank)
      continue;
    struct channel *channel = channel_to(context, rank);
    if (!channel)
      return false;
    send->frame.header = header_with(call, &call->input_blocks, rank);
    if (!channel_send(channel, send)) {
      stepper->awaited = send->waits_for;
      return false;
    }
    if (send->zero_copy_id)
      note_loan(stepper, channel);
  }
  send_request_reset(send);
  return true;
}

/* The channel from `rank`, once its next frame is there and is the one that this call expects. */
static struct channel *expect(struct comm_context *context, const struct call *call, int rank,
                              size_t bytes) {
  struct channel *channel = channel_to(context, rank);
  struct frame frame;
  if (!channel || !channel_peek(channel, &frame))
    return NULL;
  struct frame_header header = header_with(call, &call->output_blocks, rank);
  if (frame_header_equal(&frame.header, &header) && frame.bytes == bytes)
    return channel;
  struct signature expected;
  struct signature found;
  memcpy(&expected, &header, sizeof expected);
  memcpy(&found, &frame.header, sizeof found);
  fault_foreign_frame(context, &expected, channel->peer, &found);
  return NULL;
}

static bool is_nontemporal(const struct comm_context *context, const struct call *call,
                           struct span to) {
  return context->executor.stepper.is_nontemporal &&
         library_should_unlock_for(span_bytes(call, to)) &&
         !plan_is_scratch(&context->executor.plan, to);
}

static bool sends_only_to(const struct call *call, const struct step *step, int peer) {
  const struct ranks *ranks = &step->ranks;
  for (int i = 0; i < ranks->count; i++)
    if (rank_in(ranks, i) != peer && rank_in(ranks, i) != call->rank)
      return false;
  return ranks->count == 2 || (ranks->count == 1 && rank_in(ranks, 0) == peer);
}

/* The next step's send, if it goes to the peer that this step receives from; or NULL. The transport
 * may then do both copies in one pass. */
static struct send_request *next_send(struct comm_context *context, const struct call *call,
                                      const struct step *step) {
  const struct plan *plan = &context->executor.plan;
  const struct step *next = step + 1;
  if (next == plan->steps + plan->count ||
      (next->kind != STEP_SEND && next->kind != STEP_SEND_FOR_REPLY) ||
      !sends_only_to(call, next, step->ranks.first))
    return NULL;
  struct send_request *send = &context->executor.stepper.send;
  send->payload = next->from.data;
  send->frame.bytes = (uint32_t)span_bytes(call, next->from);
  return send;
}

static bool run_receive(struct comm_context *context, const struct call *call,
                        const struct step *step) {
  struct channel *channel = expect(context, call, step->ranks.first, span_bytes(call, step->to));
  return channel &&
         channel_recv(channel, step->to.data, is_nontemporal(context, call, step->to),
                      next_send(context, call, step)) &&
         channel_consume(channel);
}

static void run_copy(const struct comm_context *context, const struct call *call,
                     const struct step *step) {
  if (step->to.data != step->from.data)
    (is_nontemporal(context, call, step->to) ? nontemporal_copy : library_copy)(
        step->to.data, step->from.data, span_bytes(call, step->to));
}

struct reduction steps_reduction_of(const struct call *call, const struct step *step) {
  bool scaled = call->signature.op == SIGNATURE_PREMUL_SUM;
  return (struct reduction){.type = (ecclDataType_t)call->signature.type,
                            .op = scaled ? ecclSum : (ecclRedOp_t)call->signature.op,
                            .sources_are_accumulators = step->from.is_accumulator,
                            .partial = step->to.is_accumulator,
                            .ranks = call->size};
}

static void fold(const struct call *call, const struct step *step, const void *const *operands,
                 void *second_destination, bool nontemporal) {
  struct reduction how = steps_reduction_of(call, step);
  how.second_destination = second_destination;
  how.result_is_nontemporal = nontemporal && (uintptr_t)step->to.data % NONTEMPORAL_UNIT == 0;
  /* An echo that is no operand is in the peer's output. */
  how.second_is_nontemporal =
      how.result_is_nontemporal && second_destination && second_destination != operands[0] &&
      second_destination != operands[1] && (uintptr_t)second_destination % NONTEMPORAL_UNIT == 0;
  bool bulk = library_should_unlock_for(span_bytes(call, step->from) * (size_t)step->ranks.count);
  if (bulk)
    library_unlock();
  if (step->kind == STEP_SCALE)
    reduce_scale(how.type, step->to.data, step->from.data, call->scalar, step->to.count);
  else
    reduce_n(&how, step->to.data, operands, step->ranks.count, step->to.count);
  if (bulk)
    library_lock();
}

static bool is_answered_next(const struct plan *plan, const struct step *step) {
  const struct step *next = step + 1;
  return next < plan->steps + plan->count && next->kind == STEP_REPLY &&
         next->from.data == step->to.data;
}

/* If the next step answers one peer with this reduction's result, both can be done in one pass. */
static void *place_of_answer(struct comm_context *context, const struct call *call,
                             const struct step *step) {
  const struct step *next = step + 1;
  if (!is_answered_next(&context->executor.plan, step) || next->ranks.count != 2 ||
      step->ranks.count != 2 || span_bytes(call, next->from) != span_bytes(call, step->from))
    return NULL;
  int peer = rank_in(&step->ranks, rank_in(&step->ranks, 0) == call->rank);
  return channel_prepare_reply(channel_to(context, peer), &context->executor.stepper.send);
}

/* Reduces straight out of the transports' memory. */
static bool run_reduce(struct comm_context *context, const struct call *call,
                       const struct step *step) {
  struct stepper *stepper = &context->executor.stepper;
  for (; stepper->rank_index < step->ranks.count; stepper->rank_index++) {
    int rank = rank_in(&step->ranks, stepper->rank_index);
    const void *operand = step->from.data;
    if (rank != call->rank) {
      struct channel *channel = expect(context, call, rank, span_bytes(call, step->from));
      if (!channel || !(operand = channel_recv_view(channel)))
        return false;
    }
    stepper->operands[stepper->rank_index] = operand;
  }
  void *answer = place_of_answer(context, call, step);
  bool is_read_again = !answer && is_answered_next(&context->executor.plan, step);
  fold(call, step, stepper->operands, answer,
       is_nontemporal(context, call, step->to) && !is_read_again);
  for (int i = 0; i < step->ranks.count; i++) {
    int rank = rank_in(&step->ranks, i);
    struct channel *channel = rank == call->rank ? NULL : channel_to(context, rank);
    if (channel && !channel_consume(channel)) {
      /* Wait at that channel, where the news of its failure is the only way on. */
      stepper->rank_index = i;
      return false;
    }
  }
  return true;
}

bool steps_run(struct comm_context *context, const struct call *call, const struct step *step) {
  switch (step->kind) {
  case STEP_SEND:
  case STEP_SEND_FOR_REPLY:
  case STEP_REPLY:
    return run_send(context, call, step);
  case STEP_RECEIVE:
    return run_receive(context, call, step);
  case STEP_REDUCE:
    return run_reduce(context, call, step);
  case STEP_SCALE:
    fold(call, step, NULL, NULL, false);
    return true;
  case STEP_COPY:
    run_copy(context, call, step);
    return true;
  }
  return false;
}

bool steps_settle(struct comm_context *context) {
  struct stepper *stepper = &context->executor.stepper;
  for (struct channel *channel; (channel = stepper->on_loan);
       stepper->on_loan = channel->next_zero_copy) {
    stepper->awaited = channel->peer;
    if (!channel_zero_copy_done(channel, channel->last_zero_copy))
      return false;
    channel->last_zero_copy = 0;
  }
  return true;
}

void steps_recall(struct comm_context *context) {
  for (int rank = 0; rank < context->size; rank++) {
    const struct peer *peer = &context->shared->table.peers[context_parent_rank(context, rank)];
    struct channel *channel = peer->channels[context_channel_kind(context)];
    if (channel)
      channel_revoke(channel, ZERO_COPY_ALL);
  }
}
