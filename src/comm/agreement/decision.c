#include "comm/agreement/decision.h"

#include "base/array.h"
#include "comm/agreement/quorum.h"
#include "comm/agreement/tree.h"
#include "fault/detector.h"

static const struct shrink_decision *find_decision(const struct shrink_state *state,
                                                   uint64_t ballot) {
  for (size_t i = state->decision_count; i--;)
    if (state->decisions[i].ballot == ballot)
      return &state->decisions[i];
  return NULL;
}

/* One slot is for the caller. The other stays free for an active shrink, whose decision must not
 * fail. */
bool decision_reserve(struct shrink_state *state) {
  return ARRAY_RESERVE(state->decisions, state->decision_capacity, state->decision_count + 2);
}

static void send_outcome(const struct shrink *shrink, int index) {
  struct shrink_peer *peer = shrink_peer_at(shrink, index);
  int rank = shrink->survivors[index];
  struct shrink_message message = shrink_message_of(shrink, shrink->outcome);
  message.digest = peer->digest;
  /* The peer can then exclude the dead ranks in its next attempt. */
  if (shrink->outcome == SHRINK_ABORT)
    detector_tell_deaths(shrink->shared, rank);
  if (shrink_peer_is_active(peer))
    peer->notified_attempt = shrink->shared->shrinks->attempts;
  shrink_send(shrink->shared, rank, &message);
}

static bool needs_outcome(const struct shrink *shrink, int index) {
  if (shrink_has_vote_of(shrink, index))
    return true;
  /* If this rank has learnt of the commit by a query, its ancestors may still be undecided. */
  if (shrink->outcome == SHRINK_COMMIT)
    return shrink_is_about_to_abandon(shrink) && tree_is_ancestor(index, shrink->index);
  /* A rank with another list gets the abort only if the mismatch has lasted, and may be its cause.
   */
  if (shrink_peer_at(shrink, index)->digest != shrink->digest)
    return shrink->reason.result == ecclInvalidUsage &&
           shrink_has_mismatch_with(shrink, index, SHRINK_MISMATCH_TIMEOUT / 2);
  /* Otherwise an abort spreads to the neighbours in the tree. */
  return index == shrink->parent_index || (index > 0 && tree_parent(index) == shrink->index);
}

void decision_make(struct shrink *shrink, enum shrink_message_kind outcome, int source) {
  struct comm_shared *shared = shrink->shared;
  struct shrink_state *state = shared->shrinks;
  assert(state->active == shrink && shrink->phase != SHRINK_ENDED);
  assert(outcome != SHRINK_COMMIT || shrink->is_prepared);
  assert(state->decision_count < state->decision_capacity);
  shrink->phase = SHRINK_ENDED;
  shrink->outcome = outcome;
  state->active = NULL;
  if (outcome == SHRINK_COMMIT)
    shrink->reason.result = ecclSuccess;
  if (shared->closed)
    return;
  if (shrink->ballot)
    state->decisions[state->decision_count++] =
        (struct shrink_decision){shrink->ballot, outcome, shrink->is_permanent};
  if (outcome == SHRINK_COMMIT)
    shared->table.successor = shrink->ballot;
  state->failed_digest = shrink->digest;
  state->failure = shrink->reason;
  if (source >= 0)
    state->peers[source].notified_attempt = state->attempts;
  for (int index = 0; index < shrink->size; index++)
    if (index != shrink->index && shrink->survivors[index] != source &&
        needs_outcome(shrink, index))
      send_outcome(shrink, index);
  quorum_on_outcome(shrink);
}

/* ---- Ranks that ask later ---- */

static void reply_with_failure(struct comm_shared *shared, int peer, struct shrink_message *reply) {
  const struct shrink_state *state = shared->shrinks;
  if (state->failure.result && state->failed_digest == reply->digest)
    reply->reason = state->failure;
  else
    error_describe(&reply->reason, ecclRemoteError, "rank %d has given up the shrink",
                   shared->parent.rank);
  detector_tell_deaths(shared, peer);
  shrink_send(shared, peer, reply);
}

bool decision_reply(struct comm_shared *shared, int peer, const struct shrink_message *request) {
  struct shrink_state *state = shared->shrinks;
  struct shrink_message reply = {request->digest, request->ballot, .kind = SHRINK_ABORT};
  const struct shrink_decision *decision = find_decision(state, request->ballot);
  bool is_active = state->active && state->active->ballot == request->ballot;
  if (decision) {
    reply.kind = decision->outcome;
    reply.is_permanent = decision->is_permanent;
  } else if (request->kind >= SHRINK_VOTE && !is_active) {
    /* A vote or query names a ballot that this rank has not voted for. Record an abort, which this
     * rank may do by itself. */
    if (!decision_reserve(state))
      return true;
    state->decisions[state->decision_count++] =
        (struct shrink_decision){request->ballot, SHRINK_ABORT, false};
  } else if (state->active || !state->failure.result || state->failed_digest != request->digest ||
             state->peers[peer].notified_attempt == state->attempts) {
    /* A peer hears of a failed attempt only once, since its next request may belong to a retry. */
    return false;
  }
  if (reply.kind == SHRINK_COMMIT) {
    shrink_send(shared, peer, &reply);
  } else {
    state->peers[peer].notified_attempt =
        state->active ? state->peers[peer].notified_attempt : state->attempts;
    reply_with_failure(shared, peer, &reply);
  }
  return true;
}
