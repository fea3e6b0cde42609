#include "schedule/steps.h"

#include "base/nontemporal.h"
#include "core/inline_wait.h"
#include "fault/mismatch.h"
#include "memory/mapping.h"
#include "transport/long_copy.h"

#include <string.h>

/* The interpreter is compiled twice, with `is_inline` constant. The inline copy has only short
 * frames, so all the code for long ones drops out of it. */
#define SPECIALISED static inline __attribute__((always_inline))

static char *address_of(const struct stepper *stepper, struct span span) {
  return span_address(stepper->buffers, span);
}

/* Returns NULL if the channel cannot be opened, which has failed the communicator. */
SPECIALISED struct channel *channel_to(struct stepper *stepper, int rank) {
  struct comm_context *context = stepper->context;
  stepper->awaited = context_parent_rank(context, rank);
  return peer_table_channel(&context->shared->table, stepper->awaited, stepper->channel_kind);
}

/* The header of frames to or from `rank`. With pairwise counts it carries the count between the two
 * ranks. `blocks` are those that the frame is read from or written to. */
SPECIALISED struct frame_header header_for(const struct stepper *stepper,
                                           const struct blocks *blocks, int rank) {
  struct frame_header header = stepper->header;
  if (signature_has_pairwise_counts(&stepper->call->signature))
    header.words[SIGNATURE_COUNT_WORD] = call_count_with(stepper->call, blocks, rank);
  return header;
}

/* The step after the current one; or NULL. */
static const struct step *next_step(const struct stepper *stepper) {
  return stepper->step + 1 < stepper->end ? stepper->step + 1 : NULL;
}

static bool writes_nontemporally(const struct stepper *stepper, struct span to) {
  return stepper->is_nontemporal && !span_is_scratch(to) &&
         frame_is_long(span_bytes(stepper->call, to));
}

/* ---- Sending ---- */

/* A stalled peer may write its reply after the call has failed. The pages are then replaced to keep
 * it out, so they must hold nothing but the call's output. */
static bool lies_in_whole_output_pages(const struct stepper *stepper, struct span span) {
  const struct call *call = stepper->call;
  uintptr_t start = (uintptr_t)address_of(stepper, span);
  uintptr_t output = (uintptr_t)stepper->buffers[BUFFER_OUTPUT];
  return start - start % page_bytes() >= output &&
         round_up(start + span_bytes(call, span), page_bytes()) <=
             output + call->output_blocks.total * call->element_size;
}

static void note_zero_copy(struct stepper *stepper, struct channel *channel) {
  if (!channel->last_zero_copy) {
    channel->next_zero_copy = stepper->zero_copy_channels;
    stepper->zero_copy_channels = channel;
  }
  channel->last_zero_copy = stepper->send.zero_copy_id;
  stepper->send.zero_copy_id = 0;
}

/* The narrow floats accumulate in float32. */
static uint8_t type_of(const struct call *call, struct span span) {
  bool is_widened = span.is_accumulator && call->accumulator_size != call->element_size &&
                    type_float_size((ecclDataType_t)call->signature.type);
  return is_widened ? ecclFloat32 : call->signature.type;
}

SPECIALISED struct outgoing_frame *describe_send(struct stepper *stepper, const struct step *step,
                                                 bool is_inline) {
  struct outgoing_frame *send = &stepper->send;
  send->payload = address_of(stepper, step->from);
  send->frame.bytes = (uint32_t)span_bytes(stepper->call, step->from);
  /* A list of several ranks includes this one, so two ranks mean one peer. */
  send->is_for_several = step->ranks.count > 2;
  send->is_reply = step->kind == STEP_REPLY;
  send->allows_zero_copy =
      !is_inline && stepper->call->allows_zero_copy && !span_is_scratch(step->from);
  if (!is_inline) {
    send->type = type_of(stepper->call, step->from);
    send->allows_loss = stepper->call->quantizes;
  }
  bool names_reply_address = !is_inline && step->kind == STEP_SEND_FOR_REPLY &&
                             lies_in_whole_output_pages(stepper, step->to);
  send->reply_to = names_reply_address ? address_of(stepper, step->to) : NULL;
  if (names_reply_address)
    send->reply_bytes = (uint32_t)span_bytes(stepper->call, step->to);
  return send;
}

SPECIALISED bool run_send(struct stepper *stepper, const struct step *step, bool is_inline) {
  const struct call *call = stepper->call;
  struct outgoing_frame *send = describe_send(stepper, step, is_inline);
  for (int i = stepper->rank_index; i < step->ranks.count; i++) {
    int rank = rank_in(&step->ranks, i);
    if (rank == call->rank)
      continue;
    stepper->rank_index = i;
    struct channel *channel = channel_to(stepper, rank);
    if (!channel)
      return false;
    send->frame.header = header_for(stepper, &call->input_blocks, rank);
    if (!channel_send(channel, send)) {
      stepper->awaited = send->waits_for;
      return false;
    }
    if (!is_inline && send->zero_copy_id)
      note_zero_copy(stepper, channel);
  }
  outgoing_frame_reset(send);
  return true;
}

/* ---- Receiving ---- */

/* Once one peer's frame has come, the other peers' have probably been sent too. Fetching them all
 * at once saves a cache miss for each. It stops at a send, which later frames may depend on. */
static void prefetch_frames(struct stepper *stepper) {
  stepper->has_prefetched = true;
  for (const struct step *step = stepper->step; step < stepper->end && !step_sends(step); step++) {
    for (int i = 0; i < step->ranks.count; i++) {
      int peer = context_parent_rank(stepper->context, rank_in(&step->ranks, i));
      const struct channel *channel = stepper_channel_if_open(stepper, peer);
      if (channel)
        channel_prefetch(channel);
    }
  }
}

/* Returns the channel from `rank` once its next frame has come and is the one that this call
 * expects. Every frame is checked here before its payload is touched. */
SPECIALISED struct channel *expect_frame(struct stepper *stepper, int rank, size_t bytes,
                                         bool is_inline) {
  struct channel *channel = channel_to(stepper, rank);
  struct frame frame;
  if (!channel || !(is_inline ? inline_wait_for_frame : channel_peek)(channel, &frame))
    return NULL;
  if (stepper->call->size > 2 && !stepper->has_prefetched)
    prefetch_frames(stepper);
  struct frame_header header = header_for(stepper, &stepper->call->output_blocks, rank);
  bool is_same_call = frame_header_equal(&frame.header, &header);
  if (is_same_call && frame.bytes == bytes)
    return channel;
  /* With pairwise counts, another length then means that the counts of the other direction differ.
   * The peer has the frame that shows it, and its error names both. */
  if (!is_inline && !(is_same_call && signature_has_pairwise_counts(&stepper->call->signature))) {
    struct signature expected = signature_of_header(&header);
    struct signature found = signature_of_header(&frame.header);
    mismatch_on_frame(stepper->context, &expected, channel->peer, &found);
  }
  return NULL;
}

static bool sends_only_to(const struct call *call, const struct step *step, int peer) {
  const struct ranks *ranks = &step->ranks;
  for (int i = 0; i < ranks->count; i++)
    if (rank_in(ranks, i) != peer && rank_in(ranks, i) != call->rank)
      return false;
  return ranks->count == 2 || (ranks->count == 1 && rank_in(ranks, 0) == peer);
}

/* The next step's send, if it goes only to `peer`; or NULL. See `next` in channel_recv. */
static struct outgoing_frame *next_send_to(struct stepper *stepper, int peer) {
  const struct step *next = next_step(stepper);
  if (!next || (next->kind != STEP_SEND && next->kind != STEP_SEND_FOR_REPLY) ||
      !sends_only_to(stepper->call, next, peer))
    return NULL;
  return describe_send(stepper, next, false);
}

SPECIALISED bool run_receive(struct stepper *stepper, const struct step *step, bool is_inline) {
  int rank = step->ranks.first;
  struct channel *channel =
      expect_frame(stepper, rank, span_bytes(stepper->call, step->to), is_inline);
  return channel &&
         channel_recv(channel, address_of(stepper, step->to),
                      !is_inline && writes_nontemporally(stepper, step->to),
                      is_inline ? NULL : next_send_to(stepper, rank)) &&
         channel_consume(channel);
}

/* ---- Reducing ---- */

SPECIALISED struct reduction reduction_of(const struct call *call, const struct step *step) {
  bool is_scaled = call->signature.op == SIGNATURE_PREMUL_SUM;
  return (struct reduction){.type = (ecclDataType_t)call->signature.type,
                            .op = is_scaled ? ecclSum : (ecclRedOp_t)call->signature.op,
                            .sources_are_accumulators = step->from.is_accumulator,
                            .partial = step->to.is_accumulator,
                            .ranks = call_terms(call)};
}

/* If the next step replies to the reduction's one peer with its result, the kernel can write that
 * result to the transport's buffer as well, which saves the send its copy. Also decides which of
 * the two destinations get non-temporal stores. */
static void choose_destinations(struct stepper *stepper, const struct step *step,
                                struct reduction *reduction) {
  const struct call *call = stepper->call;
  const struct step *next = next_step(stepper);
  char *result = address_of(stepper, step->to);
  bool is_replied = next && next->kind == STEP_REPLY && address_of(stepper, next->from) == result;
  void *reply = NULL;
  if (is_replied && next->ranks.count == 2 && step->ranks.count == 2 &&
      span_bytes(call, next->from) == span_bytes(call, step->from)) {
    int first = rank_in(&step->ranks, 0);
    int peer = first == call->rank ? rank_in(&step->ranks, 1) : first;
    reply = channel_prepare_reply(channel_to(stepper, peer), &stepper->send);
  }
  bool is_read_again = is_replied && !reply;
  reduction->second_destination = reply;
  reduction->result_is_nontemporal = !is_read_again && writes_nontemporally(stepper, step->to) &&
                                     (uintptr_t)result % NONTEMPORAL_UNIT == 0;
  /* A reply buffer that is also an operand is in the cache already. Any other lies in the peer's
   * output, which is as long as this rank's. */
  reduction->second_is_nontemporal =
      reply &&
      (reduction->result_is_nontemporal || outgoing_frame_wants_nontemporal(&stepper->send)) &&
      reply != stepper->operands[0] && reply != stepper->operands[1] &&
      (uintptr_t)reply % NONTEMPORAL_UNIT == 0;
}

/* The operands are read where the transports have them, without a copy. */
SPECIALISED bool run_reduce(struct stepper *stepper, const struct step *step, bool is_inline) {
  const struct call *call = stepper->call;
  const struct ranks *ranks = &step->ranks;
  size_t bytes = span_bytes(call, step->from);
  for (int i = stepper->rank_index; i < ranks->count; i++) {
    int rank = rank_in(ranks, i);
    const void *operand = address_of(stepper, step->from);
    if (rank != call->rank) {
      stepper->rank_index = i;
      struct channel *channel = expect_frame(stepper, rank, bytes, is_inline);
      if (!channel || !(operand = channel_recv_view(channel)))
        return false;
    }
    stepper->operands[i] = operand;
  }

  bool has_function = call->signature.width;
  struct reduction reduction = reduction_of(call, step);
  bool unlocks =
      !is_inline && (has_function || library_should_unlock_for(bytes * (size_t)ranks->count));
  if (!is_inline && !call->quantizes && !has_function)
    choose_destinations(stepper, step, &reduction);
  char *result = address_of(stepper, step->to);
  struct arena *suspended = unlocks ? library_suspend() : NULL;
  if (has_function)
    user_function_reduce(&call->function, call->element_size, result, stepper->operands,
                         ranks->count, step->to.count);
  else
    reduce_n(&reduction, result, stepper->operands, ranks->count, step->to.count);
  /* This rank, and those that get the result through shared memory, must have the same bits as
   * those that get it over the network. */
  if (!is_inline && call->quantizes && !reduction.partial &&
      call->signature.collective == COLLECTIVE_ALL_REDUCE)
    reduce_round_as_quantized(reduction.type, result, step->to.count);
  if (unlocks)
    library_resume(suspended);

  for (int i = 0; i < ranks->count; i++) {
    int rank = rank_in(ranks, i);
    if (rank != call->rank && !channel_consume(channel_to(stepper, rank))) {
      /* The peer has reclaimed its operand, so the result is worthless. Its channel shows no more
       * frames, and the step waits there until the peer's error arrives. */
      stepper->rank_index = i;
      return false;
    }
  }
  return true;
}

/* ---- Steps without peers ---- */

static void run_scale(const struct stepper *stepper, const struct step *step) {
  const struct call *call = stepper->call;
  bool unlocks = library_should_unlock_for(span_bytes(call, step->from));
  struct arena *suspended = unlocks ? library_suspend() : NULL;
  reduce_scale((ecclDataType_t)call->signature.type, address_of(stepper, step->to),
               address_of(stepper, step->from), call->scalar, step->to.count);
  if (unlocks)
    library_resume(suspended);
}

SPECIALISED void run_copy(const struct stepper *stepper, const struct step *step, bool is_inline) {
  char *to = address_of(stepper, step->to);
  const char *from = address_of(stepper, step->from);
  size_t bytes = span_bytes(stepper->call, step->to);
  if (to == from)
    return;
  if (!is_inline && writes_nontemporally(stepper, step->to))
    long_copy(to, from, bytes, true);
  else
    library_copy(to, from, bytes);
}

/* ---- The loop ---- */

SPECIALISED bool run_steps(struct stepper *stepper, bool is_inline) {
  ASSERT_ARENA_LOCKED(NULL);
  for (; stepper->step < stepper->end; stepper->step++, stepper->rank_index = 0) {
    const struct step *step = stepper->step;
    bool is_done = true;
    if (!is_inline && stepper->context->error.result)
      is_done = false;
    else if (step_sends(step))
      is_done = run_send(stepper, step, is_inline);
    else if (step->kind == STEP_REDUCE)
      is_done = run_reduce(stepper, step, is_inline);
    else if (step->kind == STEP_RECEIVE)
      is_done = run_receive(stepper, step, is_inline);
    else if (step->kind == STEP_COPY)
      run_copy(stepper, step, is_inline);
    else
      run_scale(stepper, step);
    if (!is_done)
      return false;
  }
  return true;
}

bool steps_run(struct stepper *stepper) {
  return run_steps(stepper, false);
}

bool steps_run_inline(struct stepper *stepper) {
  return run_steps(stepper, true);
}

bool steps_zero_copy_done(struct stepper *stepper) {
  for (struct channel *channel; (channel = stepper->zero_copy_channels);
       stepper->zero_copy_channels = channel->next_zero_copy) {
    stepper->awaited = channel->peer;
    if (!channel_zero_copy_done(channel, channel->last_zero_copy))
      return false;
    channel->last_zero_copy = 0;
  }
  return true;
}

void steps_reclaim(const struct stepper *stepper) {
  const struct comm_context *context = stepper->context;
  for (int rank = 0; rank < context->size; rank++) {
    struct channel *channel = stepper_channel_if_open(stepper, context_parent_rank(context, rank));
    if (channel)
      channel_reclaim(channel, ZERO_COPY_ALL);
  }
}
