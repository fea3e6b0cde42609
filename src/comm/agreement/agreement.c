#include "comm/agreement/agreement.h"

#include "base/lock.h"
#include "comm/agreement/decision.h"
#include "comm/agreement/quorum.h"
#include "comm/agreement/tree.h"
#include "fault/control.h"
#include "fault/detector.h"
#include "fault/fault.h"

#define REPEAT_INTERVAL (100 * MILLISECOND)
/* At a timeout, the rank next to the missing one can name it, so the others wait this much longer.
 */
#define NAMING_TIME (700 * MILLISECOND)

static void abort_for(struct shrink *shrink, const struct error *reason, int informant) {
  shrink->reason = *reason;
  decision_make(shrink, SHRINK_ABORT, informant);
}

/* ---- Before this rank's vote ---- */

static ecclResult_t describe_loss(struct shrink *shrink, int place, struct error *error) {
  struct comm_shared *shared = shrink->shared;
  int rank = shrink->survivors[place];
  char who[PEER_TEXT_SIZE];
  comm_shared_peer_text(shared, rank, who);
  if (shared->table.peers[rank].successor)
    return error_set(error, ecclInvalidUsage,
                     "%s is not excluded, but has left this communicator and gone on in another",
                     who);
  if (!peer_status_is_final(shared->table.peers[rank].status) && !detector_is_dead(shared, rank))
    return error_set(error, ecclRemoteError, "%s has given up the shrink", who);
  detector_declare_dead(shared, rank);
  return error_set(error, ecclRemoteError, "%s is not excluded, but has died or left", who);
}

static ecclResult_t check_for_deaths(struct shrink *shrink, struct error *error) {
  for (int place = 0; place < shrink->size; place++)
    if (detector_is_dead(shrink->shared, shrink->survivors[place]))
      return describe_loss(shrink, place, error);
  return ecclSuccess;
}

static ecclResult_t check_survivors(struct shrink *shrink, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  /* The dead come first, since others may have left only because of them. */
  TRY(check_for_deaths(shrink, error));
  for (int place = 0; place < shrink->size; place++) {
    enum peer_status status = shared->table.peers[shrink->survivors[place]].status;
    if (peer_status_is_final(status))
      return describe_loss(shrink, place, error);
    if (status == PEER_DROPPED)
      return error_set(error, fault_revocation(shared)->result, "%s",
                       fault_revocation(shared)->text);
    if (shrink_is_disputed_by(shrink, place, DISAGREEMENT_TIME))
      return error_set(error, ecclInvalidUsage, "rank %d and rank %d exclude different ranks",
                       shared->parent.rank, shrink->survivors[place]);
  }
  return ecclSuccess;
}

static ecclResult_t time_out(const struct shrink *shrink, int place, struct error *error) {
  char who[PEER_TEXT_SIZE];
  return error_set(error, ecclTimeout, "timed out after %g s, waiting for %s to shrink",
                   shrink->timeout_ms / 1e3,
                   comm_shared_peer_text(shrink->shared, shrink->survivors[place], who));
}

static bool is_overdue(const struct shrink *shrink, int64_t grace) {
  return clock_now() >= clock_deadline(shrink->begun_at + grace, shrink->timeout_ms);
}

static ecclResult_t check_time(const struct shrink *shrink, struct error *error) {
  if (!is_overdue(shrink, 0))
    return ecclSuccess;
  int awaited = shrink->parent_place;
  for (int place = shrink->place; (place = tree_next_neighbour(shrink, place)) >= 0;) {
    const struct shrink_peer *peer = shrink_peer_at(shrink, place);
    if (shrink_has_vote_of(shrink, place))
      continue;
    if (peer->key != shrink->key || !shrink_peer_is_present(peer) ||
        peer->heard_at < shrink->begun_at)
      return time_out(shrink, place, error);
    awaited = shrink->ballot ? place : awaited;
  }
  return is_overdue(shrink, NAMING_TIME) ? time_out(shrink, awaited, error) : ecclSuccess;
}

static void send_request(const struct shrink *shrink, int place) {
  bool prepares = shrink->ballot && place > shrink->place;
  if (!shrink_has_vote_of(shrink, place))
    shrink_repeat(shrink, shrink->survivors[place], prepares ? SHRINK_PREPARE : SHRINK_PRESENT);
}

static void send_requests(const struct shrink *shrink) {
  for (int place = shrink->place; (place = tree_next_neighbour(shrink, place)) >= 0;)
    send_request(shrink, place);
}

/* ecclInProgress until this rank can vote, or commit if it is the first survivor. */
static ecclResult_t check_ready(struct shrink *shrink, bool repeats, struct error *error) {
  ecclResult_t result = quorum_check_voter(shrink, repeats, error);
  if (result != ecclSuccess && result != ecclInProgress)
    return result;
  TRY(check_survivors(shrink, error));
  bool is_ready = result == ecclSuccess && shrink->is_prepared;
  for (int place = shrink->place; (place = tree_next_child(shrink, place)) >= 0;)
    is_ready &= shrink_has_vote_of(shrink, place);
  shrink->is_binding |= fault_has_failed_rank(&shrink->shared->parent);
  if (is_ready)
    return shrink->place == 0 ? quorum_check(shrink, repeats, error) : ecclSuccess;
  TRY(check_time(shrink, error));
  return ecclInProgress;
}

static void advance_open(struct shrink *shrink, bool repeats) {
  struct error error;
  ecclResult_t result = check_ready(shrink, repeats, &error);
  if (result == ecclInProgress) {
    if (repeats)
      send_requests(shrink);
  } else if (result != ecclSuccess) {
    abort_for(shrink, &error, -1);
  } else if (shrink->place == 0) {
    decision_make(shrink, SHRINK_COMMIT, -1);
  } else {
    shrink->phase = SHRINK_VOTED;
    shrink->has_voted = true;
    shrink->parent_place = -1;
  }
}

/* ---- After it ---- */

/* A rank that destroys the old communicator says which it has gone on in, but not how. */
static bool commit_if_left(struct shrink *shrink, int place) {
  if (!tree_left_after_commit(shrink, place))
    return false;
  shrink->is_binding = true;
  decision_make(shrink, SHRINK_COMMIT, -1);
  return true;
}

/* For the first living survivor, when those before it are gone. */
static void coordinate(struct shrink *shrink, bool asks) {
  bool all_are_undecided = true;
  for (int place = shrink->place + 1; place < shrink->size; place++) {
    if (tree_living_ancestor(shrink, place) >= 0 || tree_is_gone(shrink, place))
      continue;
    if (commit_if_left(shrink, place))
      return;
    all_are_undecided &= shrink_has_vote_of(shrink, place);
    if (asks && !shrink_has_vote_of(shrink, place))
      shrink_repeat(shrink, shrink->survivors[place], SHRINK_QUERY);
  }
  struct error error;
  if (all_are_undecided && describe_loss(shrink, 0, &error))
    abort_for(shrink, &error, -1);
}

/* A rank above this one is stopped or cut off. If there has been a commit, the first survivor or
 * one of its children knows, and joining them is better than leaving them a rank short. */
static void ask_around(struct shrink *shrink, bool asks) {
  for (int place = 0; place < shrink->size; place = place ? 2 * place : 1) {
    if (place == shrink->place)
      continue;
    if (commit_if_left(shrink, place))
      return;
    if (asks)
      shrink_repeat(shrink, shrink->survivors[place], SHRINK_QUERY);
  }
  if (clock_now() >= shrink->withdraw_at)
    decision_make(shrink, SHRINK_WITHDRAWN, -1);
}

static void advance_voted(struct shrink *shrink, bool repeats) {
  int parent = tree_living_parent(shrink);
  bool asks = repeats || parent != shrink->parent_place;
  shrink->parent_place = parent;
  if (parent == shrink->place)
    coordinate(shrink, asks);
  else if (!commit_if_left(shrink, parent) && asks)
    shrink_repeat(shrink, shrink->survivors[parent], SHRINK_VOTE);
  struct error error;
  if (shrink->phase == SHRINK_VOTED && is_overdue(shrink, NAMING_TIME) &&
      time_out(shrink, parent == shrink->place ? 0 : parent, &error))
    agreement_give_up(shrink, &error);
  if (shrink->phase == SHRINK_VOTED && shrink_is_about_to_withdraw(shrink))
    ask_around(shrink, repeats);
}

static void request_abort(struct shrink *shrink, const struct error *reason, int informant) {
  if (shrink->phase == SHRINK_OPEN) {
    abort_for(shrink, reason, informant);
  } else if (!shrink->reason.result) {
    shrink->reason = *reason;
    shrink->repeat_at = 0;
  }
}

/* ---- The caller's side ---- */

ecclResult_t agreement_begin(struct shrink *shrink, struct error *error) {
  struct shrink_state *state = shrink_state_of(shrink->shared);
  if (!state || !decision_reserve(state))
    return error_no_memory(error);
  if (state->active)
    return error_set(error, ecclInvalidUsage, "another thread is shrinking the communicator");
  if (shrink->place == 0) {
    TRY(random_fill(&shrink->ballot, sizeof shrink->ballot, error));
    shrink->ballot |= 1;
  }
  state->active = shrink;
  state->calls++;
  shrink->key = hash_bytes(HASH_START, shrink->survivors, (size_t)shrink->size * sizeof(int));
  shrink->parent_place = shrink->place ? tree_parent(shrink->place) : 0;
  shrink->begun_at = clock_now();
  shrink->withdraw_at = NEVER;
  return ecclSuccess;
}

void agreement_advance(struct shrink *shrink) {
  if (shrink->phase != SHRINK_OVER && shrink->shared->closed) {
    error_describe(&shrink->reason, ecclInvalidUsage,
                   "rank %d aborted the communicator during the shrink",
                   shrink->survivors[shrink->place]);
    decision_make(shrink, SHRINK_ABORT, -1);
  }
  int64_t now = clock_now();
  bool repeats = now >= shrink->repeat_at;
  if (repeats)
    shrink->repeat_at = now + REPEAT_INTERVAL;
  if (shrink->phase == SHRINK_OPEN)
    advance_open(shrink, repeats);
  if (shrink->phase == SHRINK_VOTED)
    advance_voted(shrink, repeats);
}

void agreement_give_up(struct shrink *shrink, const struct error *reason) {
  if (shrink->phase == SHRINK_OVER)
    return;
  shrink->withdraw_at = clock_earlier(shrink->withdraw_at, clock_now() + DECISION_TIME);
  request_abort(shrink, reason, -1);
}

/* ---- Messages ---- */

/* Returns whether the peer has made a new call since it was last heard. */
static bool note_presence(struct shrink_peer *peer, const struct shrink_message *message) {
  bool is_new = peer->call != message->call;
  if (peer->key != message->key || !shrink_peer_is_present(peer))
    peer->key_since = clock_now();
  peer->key = message->key;
  peer->call = message->call;
  peer->heard_at = clock_now();
  return is_new;
}

static void take_request(struct shrink *shrink, int peer, const struct shrink_message *request,
                         bool is_new) {
  struct comm_shared *shared = shrink->shared;
  bool is_addressed = request->peer_call == shared->shrinks->calls;
  if (request->key != shrink->key) {
    shrink_repeat(shrink, peer, SHRINK_OTHER);
  } else if (request->kind == SHRINK_VOTE) {
    shared->shrinks->peers[peer].voted = request->ballot;
    shrink->is_binding |= request->is_binding;
    shrink->is_forced &= request->is_forced;
    shrink->has_promise |= request->has_promise;
    if (request->reason.result)
      request_abort(shrink, &request->reason, -1);
  } else if (request->kind == SHRINK_PREPARE && !shrink->ballot && is_addressed) {
    shrink->ballot = request->ballot;
    memcpy(shrink->settings, request->settings, sizeof shrink->settings);
    shrink->repeat_at = 0;
  } else if (is_new) {
    shrink->repeat_at = 0;
  }
}

static void take_answer(struct shrink *shrink, int peer, const struct shrink_message *answer) {
  bool is_of_ballot = shrink->ballot && answer->ballot == shrink->ballot;
  bool is_of_call = answer->key == shrink->key &&
                    answer->peer_call == shrink->shared->shrinks->calls &&
                    shrink->phase == SHRINK_OPEN;
  if (answer->kind == SHRINK_COMMIT && is_of_ballot && shrink->phase == SHRINK_VOTED) {
    int place = shrink_place_of(shrink, peer);
    /* A coordinator may have been told that this rank is undecided, since the sender is gone. */
    if (place >= 0 && !tree_is_gone(shrink, place)) {
      shrink->is_binding = answer->is_binding;
      decision_make(shrink, SHRINK_COMMIT, peer);
    }
  } else if (answer->kind == SHRINK_ABORT && (is_of_ballot || is_of_call)) {
    struct error reason = answer->reason;
    if (reason.result == ecclRemoteError)
      check_for_deaths(shrink, &reason);
    abort_for(shrink, &reason, peer);
  } else if (answer->kind == SHRINK_WITHDRAWN && is_of_ballot) {
    shrink->shared->shrinks->peers[peer].withdrew = answer->ballot;
    request_abort(shrink, &answer->reason, peer);
  }
}

/* What is a fault of the sender's own is a remote error here. */
static void adopt_reason(struct shrink_message *message) {
  struct error *reason = &message->reason;
  bool needs_one = message->kind == SHRINK_ABORT || message->kind == SHRINK_WITHDRAWN;
  reason->text[sizeof reason->text - 1] = '\0';
  if ((reason->result || needs_one) && reason->result != ecclInvalidUsage &&
      reason->result != ecclTimeout)
    reason->result = ecclRemoteError;
}

void agreement_receive(struct comm_shared *shared, int peer, struct shrink_message *message) {
  struct shrink_state *state = shrink_state_of(shared);
  if (!state) {
    fault_no_memory(&shared->parent);
    return;
  }
  adopt_reason(message);
  struct shrink *shrink = state->active;
  if (quorum_receive(shared, peer, message)) {
    /* The shrink's own thread acts on it. */
  } else if (message->kind <= SHRINK_QUERY) {
    bool is_new = note_presence(&state->peers[peer], message);
    if (!decision_answer(shared, peer, message) && shrink)
      take_request(shrink, peer, message, is_new);
  } else if (message->kind == SHRINK_OTHER) {
    note_presence(&state->peers[peer], message);
  } else {
    state->peers[peer].heard_at = 0;
    if (shrink)
      take_answer(shrink, peer, message);
  }
  if (shrink)
    library_wake_sleepers();
}
