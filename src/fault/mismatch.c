/* Ranks that disagree on a call find out in one of three ways: one reads the other's frame, one
 * waits and probes the other, or an audit finds a frame that nobody read. */
#include "fault/control.h"

/* How long a peer that is ahead has to say which call it made here. */
#define EXPLANATION_TIME (600 * MILLISECOND)

static void raise_mismatch(struct comm_context *context, const struct signature *own, int peer,
                           const struct signature *other) {
  struct error error;
  signature_describe_mismatch(&error, context->shared->parent.rank, own, peer, other);
  fault_raise(context, &error);
}

void mismatch_check_probe(struct comm_context *context, int peer, const struct signature *call) {
  const struct signature *own = executor_call_at(&context->executor, call->sequence);
  if (own && memcmp(own, call, sizeof *own) != 0)
    raise_mismatch(context, own, peer, call);
}

static void raise_stray(struct comm_context *context, int peer, const struct signature *found) {
  const struct signature *own = executor_call_at(&context->executor, found->sequence);
  if (own && memcmp(own, found, sizeof *own) != 0) {
    raise_mismatch(context, own, peer, found);
    return;
  }
  struct error error;
  char text[SIGNATURE_TEXT_SIZE];
  error_describe(&error, ecclInvalidUsage,
                 "collective %u: rank %d called %s, and rank %d a call that did not take its data",
                 found->sequence, peer, signature_text(found, text), context->shared->parent.rank);
  fault_raise(context, &error);
}

static bool may_yet_explain(const struct comm_context *context, int peer) {
  const struct request *request = LIST_FIRST(&context->executor.queue, struct request, link);
  return !context->shared->table.peers[peer].status &&
         (!request->stalled_since || clock_now() - request->stalled_since < EXPLANATION_TIME);
}

void fault_foreign_frame(struct comm_context *context, const struct signature *expected, int peer,
                         const struct signature *found) {
  int32_t lead = (int32_t)(found->sequence - expected->sequence);
  if (lead < 0) {
    raise_stray(context, peer, found);
  } else if (lead == 0) {
    raise_mismatch(context, expected, peer, found);
  } else if (!may_yet_explain(context, peer)) {
    struct error error;
    char text[SIGNATURE_TEXT_SIZE];
    char found_text[SIGNATURE_TEXT_SIZE];
    error_describe(&error, ecclInvalidUsage,
                   "collective %u: rank %d called %s, but rank %d made another call there and has "
                   "gone on to collective %u, %s",
                   expected->sequence, context->shared->parent.rank, signature_text(expected, text),
                   peer, found->sequence, signature_text(found, found_text));
    fault_raise(context, &error);
  }
}

void mismatch_check_unread(struct comm_context *context) {
  struct executor *executor = &context->executor;
  executor->is_audit_due = executor->round > 0;
  if (executor->is_audit_due)
    return;
  uint32_t last_done = executor_first_incomplete(executor) - 1;
  for (int rank = 0; rank < context->size && !context->error.result; rank++) {
    int peer = context_parent_rank(context, rank);
    struct channel *channel =
        context->shared->table.peers[peer].channels[context_channel_kind(context)];
    struct frame frame;
    if (!channel || !channel_peek(channel, &frame))
      continue;
    struct signature found;
    memcpy(&found, &frame.header, sizeof found);
    if ((int32_t)(found.sequence - last_done) <= 0)
      raise_stray(context, peer, &found);
  }
}
