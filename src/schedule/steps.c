#include "schedule/steps.h"

#include "base/lock.h"
#include "base/nontemporal.h"
#include "core/context.h"
#include "fault/fault.h"
#include "memory/mapping.h"

static struct channel *channel_to(struct context *context, int rank) {
  int peer = context->executor.stepper.awaited = context_family_rank(context, rank);
  return mailbox_channel(&context->family->mailbox, peer, context_lane(context));
}

/* The label on frames to or from `rank`, whose share of the buffer is in `blocks`. */
static struct label label_with(const struct call *call, const struct blocks *blocks, int rank) {
  struct label label;
  memcpy(&label, &call->signature, sizeof label);
  if (call->signature.collective == COLLECTIVE_ALL_TO_ALL_V)
    label.words[offsetof(struct signature, count) / sizeof *label.words] =
        block_count(blocks, rank);
  return label;
}

static void note_loan(struct stepper *stepper, struct channel *channel) {
  if (!channel->last_loan) {
    channel->next_on_loan = stepper->on_loan;
    stepper->on_loan = channel;
  }
  channel->last_loan = stepper->parcel.loan;
  stepper->parcel.loan = 0;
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

static bool run_send(struct context *context, const struct call *call, const struct step *step) {
  struct stepper *stepper = &context->executor.stepper;
  struct parcel *parcel = &stepper->parcel;
  parcel->payload = step->from.data;
  parcel->frame.bytes = (uint32_t)span_bytes(call, step->from);
  parcel->is_for_several = step->ranks.count > 2;
  parcel->lendable = call->may_lend && !plan_is_scratch(&context->executor.plan, step->from);
  parcel->answer_to =
      step->kind == STEP_ASK && has_own_pages(call, step->to) ? step->to.data : NULL;
  parcel->is_answer = step->kind == STEP_ANSWER;
  for (; stepper->rank_index < step->ranks.count; stepper->rank_index++) {
    int rank = rank_in(&step->ranks, stepper->rank_index);
    if (rank == call->rank)
      continue;
    struct channel *channel = channel_to(context, rank);
    if (!channel)
      return false;
    parcel->frame.label = label_with(call, &call->input_blocks, rank);
    if (!channel_send(channel, parcel)) {
      stepper->awaited = parcel->waits_for;
      return false;
    }
    if (parcel->loan)
      note_loan(stepper, channel);
  }
  parcel->is_pooled = parcel->is_written = false;
  return true;
}

/* The channel from `rank`, once its next frame is there and is the one that this call expects. */
static struct channel *expect(struct context *context, const struct call *call, int rank,
                              size_t bytes) {
  struct channel *channel = channel_to(context, rank);
  struct frame frame;
  if (!channel || !channel->transport->peek(channel, &frame))
    return NULL;
  struct label label = label_with(call, &call->output_blocks, rank);
  if (label_equal(&frame.label, &label) && frame.bytes == bytes)
    return channel;
  struct signature expected;
  struct signature found;
  memcpy(&expected, &label, sizeof expected);
  memcpy(&found, &frame.label, sizeof found);
  failure_foreign_frame(context, &expected, channel->peer, &found);
  return NULL;
}

static bool bypasses_cache(const struct context *context, const struct call *call, struct span to) {
  return context->executor.stepper.bypasses_cache && library_is_bulk(span_bytes(call, to)) &&
         !plan_is_scratch(&context->executor.plan, to);
}

static bool sends_only_to(const struct call *call, const struct step *step, int peer) {
  const struct ranks *ranks = &step->ranks;
  for (int i = 0; i < ranks->count; i++)
    if (rank_in(ranks, i) != peer && rank_in(ranks, i) != call->rank)
      return false;
  return ranks->count == 2 || (ranks->count == 1 && rank_in(ranks, 0) == peer);
}

/* If the next step sends to the peer that this one receives from, one pass can do both copies. */
static bool swap_with_next(struct context *context, const struct call *call,
                           const struct step *step, struct channel *channel) {
  const struct plan *plan = &context->executor.plan;
  const struct step *next = step + 1;
  if (!channel->transport->swap || next == plan->steps + plan->count ||
      (next->kind != STEP_SEND && next->kind != STEP_ASK) ||
      !sends_only_to(call, next, step->ranks.first))
    return false;
  struct parcel *parcel = &context->executor.stepper.parcel;
  parcel->payload = next->from.data;
  parcel->frame.bytes = (uint32_t)span_bytes(call, next->from);
  return channel->transport->swap(channel, step->to.data, parcel,
                                  bypasses_cache(context, call, step->to));
}

static bool run_receive(struct context *context, const struct call *call, const struct step *step) {
  size_t bytes = span_bytes(call, step->to);
  struct channel *channel = expect(context, call, step->ranks.first, bytes);
  return channel &&
         (swap_with_next(context, call, step, channel) ||
          channel_copy_out(channel, step->to.data, bytes,
                           bypasses_cache(context, call, step->to))) &&
         channel->transport->release(channel);
}

static void run_copy(const struct context *context, const struct call *call,
                     const struct step *step) {
  if (step->to.data != step->from.data)
    (bypasses_cache(context, call, step->to) ? bypass_copy : library_copy)(
        step->to.data, step->from.data, span_bytes(call, step->to));
}

struct fold steps_fold_of(const struct call *call, const struct step *step) {
  bool scaled = call->signature.op == SIGNATURE_PREMUL_SUM;
  return (struct fold){.type = (ecclDataType_t)call->signature.type,
                       .op = scaled ? ecclSum : (ecclRedOp_t)call->signature.op,
                       .wide_sources = step->from.wide,
                       .partial = step->to.wide,
                       .ranks = call->size};
}

static void fold(const struct call *call, const struct step *step, const void *const *operands,
                 void *echo, bool bypasses) {
  struct fold how = steps_fold_of(call, step);
  how.echo = echo;
  how.result_bypasses = bypasses && (uintptr_t)step->to.data % BYPASS_UNIT == 0;
  /* An echo that is no operand is in the peer's output. */
  how.echo_bypasses = how.result_bypasses && echo && echo != operands[0] && echo != operands[1] &&
                      (uintptr_t)echo % BYPASS_UNIT == 0;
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

static bool is_answered_next(const struct plan *plan, const struct step *step) {
  const struct step *next = step + 1;
  return next < plan->steps + plan->count && next->kind == STEP_ANSWER &&
         next->from.data == step->to.data;
}

/* If the next step answers one peer with this reduction's result, both can be done in one pass. */
static void *place_of_answer(struct context *context, const struct call *call,
                             const struct step *step) {
  const struct step *next = step + 1;
  if (!is_answered_next(&context->executor.plan, step) || next->ranks.count != 2 ||
      step->ranks.count != 2 || span_bytes(call, next->from) != span_bytes(call, step->from))
    return NULL;
  int peer = rank_in(&step->ranks, rank_in(&step->ranks, 0) == call->rank);
  struct channel *channel = channel_to(context, peer);
  return channel->transport->answer_place ? channel->transport->answer_place(channel) : NULL;
}

/* Reduces straight out of the transports' memory. */
static bool run_reduce(struct context *context, const struct call *call, const struct step *step) {
  struct stepper *stepper = &context->executor.stepper;
  for (; stepper->rank_index < step->ranks.count; stepper->rank_index++) {
    int rank = rank_in(&step->ranks, stepper->rank_index);
    const void *operand = step->from.data;
    if (rank != call->rank) {
      struct channel *channel = expect(context, call, rank, span_bytes(call, step->from));
      if (!channel || !(operand = channel->transport->borrow(channel)))
        return false;
    }
    stepper->operands[stepper->rank_index] = operand;
  }
  void *answer = place_of_answer(context, call, step);
  stepper->parcel.is_written = answer != NULL;
  bool is_read_again = !answer && is_answered_next(&context->executor.plan, step);
  fold(call, step, stepper->operands, answer,
       bypasses_cache(context, call, step->to) && !is_read_again);
  for (int i = 0; i < step->ranks.count; i++) {
    int rank = rank_in(&step->ranks, i);
    struct channel *channel = rank == call->rank ? NULL : channel_to(context, rank);
    if (channel && !channel->transport->release(channel)) {
      /* Wait at that channel, where the news of its failure is the only way on. */
      stepper->rank_index = i;
      return false;
    }
  }
  return true;
}

bool steps_run(struct context *context, const struct call *call, const struct step *step) {
  switch (step->kind) {
  case STEP_SEND:
  case STEP_ASK:
  case STEP_ANSWER:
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

bool steps_settle(struct context *context) {
  struct stepper *stepper = &context->executor.stepper;
  for (struct channel *channel; (channel = stepper->on_loan);
       stepper->on_loan = channel->next_on_loan) {
    stepper->awaited = channel->peer;
    if (!channel->transport->is_returned(channel, channel->last_loan))
      return false;
    channel->last_loan = 0;
  }
  return true;
}

void steps_recall(struct context *context) {
  for (int rank = 0; rank < context->size; rank++) {
    const struct peer *peer = &context->family->mailbox.peers[context_family_rank(context, rank)];
    struct channel *channel = peer->channels[context_lane(context)];
    if (channel && channel->transport->recall)
      channel->transport->recall(channel);
  }
}
