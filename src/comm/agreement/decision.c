#include "comm/agreement/decision.h"

#include "comm/agreement/quorum.h"
#include "comm/agreement/tree.h"
#include "fault/control.h"
#include "fault/detector.h"

#include <stdlib.h>

static const struct shrink_decision *find_decision(const struct shrink_state *state,
                                                   uint64_t ballot) {
  for (int i = state->decision_count - 1; i >= 0; i--)
    if (state->decisions[i].ballot == ballot)
      return &state->decisions[i];
  return NULL;
}

/* Room for two, since the decision of an active shrink must not fail for want of it. */
bool decision_reserve(struct shrink_state *state) {
  struct shrink_decision *decisions =
      realloc(state->decisions, ((size_t)state->decision_count + 2) * sizeof *decisions);
  if (decisions)
    state->decisions = decisions;
  return decisions != NULL;
}

static void tell_outcome(const struct shrink *shrink, int place) {
  struct shrink_peer *peer = shrink_peer_at(shrink, place);
  int rank = shrink->survivors[place];
  struct shrink_message message = shrink_message_of(shrink, shrink->outcome);
  message.key = peer->key;
  /* So that the peer's next list has them. */
  if (shrink->outcome == SHRINK_ABORT)
    detector_tell_deaths(shrink->shared, rank);
  if (shrink_peer_is_present(peer))
    peer->told_call = shrink->shared->shrinks->calls;
  shrink_send(shrink->shared, rank, &message);
}

static bool needs_outcome(const struct shrink *shrink, int place) {
  if (shrink_has_vote_of(shrink, place))
    return true;
  /* An ancestor must not be left undecided, if the commit has come round it. */
  if (shrink->outcome == SHRINK_COMMIT)
    return shrink_is_about_to_withdraw(shrink) && tree_is_ancestor(place, shrink->place);
  if (shrink_peer_at(shrink, place)->key != shrink->key)
    return shrink->reason.result == ecclInvalidUsage &&
           shrink_is_disputed_by(shrink, place, DISAGREEMENT_TIME / 2);
  return place == shrink->parent_place || (place > 0 && tree_parent(place) == shrink->place);
}

void decision_make(struct shrink *shrink, enum shrink_message_kind outcome, int informant) {
  struct comm_shared *shared = shrink->shared;
  struct shrink_state *state = shared->shrinks;
  shrink->phase = SHRINK_OVER;
  shrink->outcome = outcome;
  state->active = NULL;
  if (outcome == SHRINK_COMMIT)
    shrink->reason.result = ecclSuccess;
  if (shared->closed)
    return;
  if (shrink->ballot)
    state->decisions[state->decision_count++] =
        (struct shrink_decision){shrink->ballot, outcome, shrink->is_binding};
  if (outcome == SHRINK_COMMIT)
    shared->table.successor = shrink->ballot;
  state->failed_key = shrink->key;
  state->failure = shrink->reason;
  if (informant >= 0)
    state->peers[informant].told_call = state->calls;
  for (int place = 0; place < shrink->size; place++)
    if (place != shrink->place && shrink->survivors[place] != informant &&
        needs_outcome(shrink, place))
      tell_outcome(shrink, place);
  quorum_conclude(shrink);
}

/* ---- Ranks that ask later ---- */

static void answer_with_failure(struct comm_shared *shared, int peer,
                                struct shrink_message *answer) {
  const struct shrink_state *state = shared->shrinks;
  if (state->failure.result && state->failed_key == answer->key)
    answer->reason = state->failure;
  else
    error_describe(&answer->reason, ecclRemoteError, "rank %d has given up the shrink",
                   shared->parent.rank);
  detector_tell_deaths(shared, peer);
  shrink_send(shared, peer, answer);
}

bool decision_answer(struct comm_shared *shared, int peer, const struct shrink_message *request) {
  struct shrink_state *state = shared->shrinks;
  struct shrink_message answer = {request->key, request->ballot, .kind = SHRINK_ABORT};
  const struct shrink_decision *decision = find_decision(state, request->ballot);
  bool is_active = state->active && state->active->ballot == request->ballot;
  if (decision) {
    answer.kind = decision->outcome;
    answer.is_binding = decision->is_binding;
  } else if (request->kind >= SHRINK_VOTE && !is_active) {
    /* This rank has not voted, and now never will. */
    if (!decision_reserve(state))
      return true;
    state->decisions[state->decision_count++] =
        (struct shrink_decision){request->ballot, SHRINK_ABORT, false};
  } else if (state->active || !state->failure.result || state->failed_key != request->key ||
             state->peers[peer].told_call == state->calls) {
    return false;
  }
  if (answer.kind == SHRINK_COMMIT) {
    shrink_send(shared, peer, &answer);
  } else {
    state->peers[peer].told_call = state->active ? state->peers[peer].told_call : state->calls;
    answer_with_failure(shared, peer, &answer);
  }
  return true;
}
