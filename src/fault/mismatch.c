#include "fault/mismatch.h"

#include "base/lock.h"
#include "core/order.h"
#include "fault/fault.h"
#include "fault/state.h"

#include <string.h>

/* A peer whose frame is of a later call made another call here. This is how long it has to answer
 * a probe with that call, which gives a better error. */
#define EXPLANATION_TIME (600 * MILLISECOND)

static void raise_mismatch(struct comm_context *context, const struct signature *own, int peer,
                           const struct signature *other) {
  /* The lower rank comes first, so that all ranks report the same text. */
  int rank = context->shared->parent.rank;
  bool is_first = rank <= peer;
  char first[SIGNATURE_TEXT_SIZE];
  char second[SIGNATURE_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclInvalidUsage, "collective %u: rank %d called %s, rank %d called %s",
                 own->sequence, is_first ? rank : peer,
                 signature_text(is_first ? own : other, first), is_first ? peer : rank,
                 signature_text(is_first ? other : own, second));
  fault_raise(context, &error);
}

void mismatch_on_probe(struct comm_context *context, int peer, const struct signature *call) {
  const struct signature *own = order_call_at(context, call->sequence);
  if (own && memcmp(own, call, sizeof *own) != 0)
    raise_mismatch(context, own, peer, call);
}

/* `found` is the signature of a frame of a call that this rank has completed. */
static void raise_unread(struct comm_context *context, int peer, const struct signature *found) {
  mismatch_on_probe(context, peer, found);
  if (context->error.result)
    return;
  struct error error;
  char text[SIGNATURE_TEXT_SIZE];
  error_describe(&error, ecclInvalidUsage,
                 "collective %u: rank %d called %s, but rank %d made a call that did not receive "
                 "its data",
                 found->sequence, peer, signature_text(found, text), context->shared->parent.rank);
  fault_raise(context, &error);
}

static bool may_yet_explain(const struct comm_context *context, int peer) {
  int64_t stalled_since = order_first(context)->stalled_since;
  return comm_shared_peer_status(context->shared, peer) == PEER_PRESENT &&
         (!stalled_since || clock_now() - stalled_since < EXPLANATION_TIME);
}

void mismatch_on_frame(struct comm_context *context, const struct signature *expected, int peer,
                       const struct signature *found) {
  /* The caller may be a stripe with another arena than the communicator's. */
  library_widen();
  int32_t ahead = order_compare(found->sequence, expected->sequence);
  if (ahead < 0) {
    raise_unread(context, peer, found);
  } else if (ahead == 0) {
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
  context->fault->is_check_due = context->is_in_collective;
  if (context->is_in_collective)
    return;
  for (int rank = 0; rank < context->size && !context->error.result; rank++) {
    int peer = context_parent_rank(context, rank);
    struct channel *channel = context_channel_if_open(context, peer);
    struct frame frame;
    if (!channel || !channel_peek(channel, &frame))
      continue;
    struct signature found = signature_of_header(&frame.header);
    if (order_compare(found.sequence, order_first_unfinished(context)) < 0)
      raise_unread(context, peer, &found);
  }
}

void mismatch_after_collective(struct comm_context *context) {
  if (context->fault->is_check_due)
    mismatch_check_unread(context);
}
