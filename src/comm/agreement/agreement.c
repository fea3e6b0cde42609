#include "comm/agreement/agreement.h"

#include "base/lock.h"
#include "comm/agreement/decision.h"
#include "comm/agreement/quorum.h"
#include "comm/agreement/tree.h"
#include "fault/detector.h"
#include "fault/fault.h"

#define RESEND_INTERVAL (100 * MILLISECOND)
/* Only a missing rank's neighbours in the tree can name it. So at a timeout, the other ranks wait
 * this much longer for an abort that has the name. */
#define TIMEOUT_GRACE_PERIOD (700 * MILLISECOND)

static void abort_with(struct shrink *shrink, const struct error *reason, int source) {
  shrink->reason = *reason;
  decision_make(shrink, SHRINK_ABORT, source);
}

/* ---- Before this rank's vote ---- */

/* Says why a survivor takes no part. A survivor that has left is also listed as failed, so that the
 * user's next attempt excludes it. */
static ecclResult_t describe_loss(struct shrink *shrink, int index, struct error *error) {
  struct comm_shared *shared = shrink->shared;
  int rank = shrink->survivors[index];
  char name[PEER_TEXT_SIZE];
  comm_shared_peer_text(shared, rank, name);
  if (shared->table.peers[rank].successor)
    return error_set(error, ecclInvalidUsage,
                     "%s is not excluded, but has left this communicator and gone on in another",
                     name);
  if (detector_is_lost(shared, rank))
    return error_set(error, ecclRemoteError, "%s is not excluded, but its host is lost", name);
  if (!shrink_rank_has_ended(shared, rank))
    return error_set(error, ecclRemoteError, "%s has given up the shrink", name);
  detector_declare_dead(shared, rank);
  return error_set(error, ecclRemoteError, "%s is not excluded, but has died or left", name);
}

static ecclResult_t check_for_deaths(struct shrink *shrink, struct error *error) {
  for (int index = 0; index < shrink->size; index++)
    if (detector_is_listed(shrink->shared, shrink->survivors[index]))
      return describe_loss(shrink, index, error);
  return ecclSuccess;
}

static ecclResult_t check_survivors(struct shrink *shrink, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  /* Deaths are reported first, since other ranks may have left only because of them. */
  TRY(check_for_deaths(shrink, error));
  for (int index = 0; index < shrink->size; index++) {
    enum peer_status status = shared->table.peers[shrink->survivors[index]].status;
    if (peer_status_is_final(status))
      return describe_loss(shrink, index, error);
    if (status == PEER_DROPPED)
      return error_set(error, fault_revocation(shared)->result, "%s",
                       fault_revocation(shared)->text);
    if (shrink_has_mismatch_with(shrink, index, SHRINK_MISMATCH_TIMEOUT))
      return error_set(error, ecclInvalidUsage, "rank %d and rank %d exclude different ranks",
                       shared->parent.rank, shrink->survivors[index]);
  }
  return ecclSuccess;
}

static ecclResult_t time_out(const struct shrink *shrink, int index, struct error *error) {
  char name[PEER_TEXT_SIZE];
  return error_set(error, ecclTimeout, "timed out after %g s, waiting for %s to shrink",
                   shrink->timeout_ms / 1e3,
                   comm_shared_peer_text(shrink->shared, shrink->survivors[index], name));
}

static bool is_overdue(const struct shrink *shrink, int64_t grace) {
  return clock_now() >= clock_deadline(shrink->begun_at + grace, shrink->timeout_ms);
}

/* Fails after the timeout: at once if a neighbour is not in this shrink, or else after the grace
 * period. */
static ecclResult_t check_time(const struct shrink *shrink, struct error *error) {
  if (!is_overdue(shrink, 0))
    return ecclSuccess;
  int awaited = shrink->parent_index;
  for (int index = shrink->index; (index = tree_next_neighbour(shrink, index)) >= 0;) {
    const struct shrink_peer *peer = shrink_peer_at(shrink, index);
    if (shrink_has_vote_of(shrink, index))
      continue;
    if (peer->digest != shrink->digest || !shrink_peer_is_active(peer) ||
        peer->heard_at < shrink->begun_at)
      return time_out(shrink, index, error);
    awaited = shrink->ballot ? index : awaited;
  }
  return is_overdue(shrink, TIMEOUT_GRACE_PERIOD) ? time_out(shrink, awaited, error) : ecclSuccess;
}

/* Sends the ballot to a child, once it is known, and otherwise a heartbeat. */
static void remind_neighbour(const struct shrink *shrink, int index) {
  bool should_prepare = shrink->ballot && index > shrink->index;
  if (!shrink_has_vote_of(shrink, index))
    shrink_send_request(shrink, shrink->survivors[index],
                        should_prepare ? SHRINK_PREPARE : SHRINK_HEARTBEAT);
}

static void remind_neighbours(const struct shrink *shrink) {
  for (int index = shrink->index; (index = tree_next_neighbour(shrink, index)) >= 0;)
    remind_neighbour(shrink, index);
}

/* Returns ecclInProgress until this rank can vote or, if it is the coordinator, commit. */
static ecclResult_t check_ready(struct shrink *shrink, bool is_resend_due, struct error *error) {
  ecclResult_t result = quorum_check_voter(shrink, is_resend_due, error);
  if (result != ecclSuccess && result != ecclInProgress)
    return result;
  TRY(check_survivors(shrink, error));
  bool is_ready = result == ecclSuccess && shrink->is_prepared;
  for (int index = shrink->index; (index = tree_next_child(shrink, index)) >= 0;)
    is_ready &= shrink_has_vote_of(shrink, index);
  shrink->is_permanent |= fault_has_failed_rank(&shrink->shared->parent);
  if (is_ready)
    return shrink->index == 0 ? quorum_check(shrink, is_resend_due, error) : ecclSuccess;
  TRY(check_time(shrink, error));
  return ecclInProgress;
}

static void advance_preparing(struct shrink *shrink, bool is_resend_due) {
  struct error error;
  ecclResult_t result = check_ready(shrink, is_resend_due, &error);
  if (result == ecclInProgress) {
    if (is_resend_due)
      remind_neighbours(shrink);
  } else if (result != ecclSuccess) {
    abort_with(shrink, &error, -1);
  } else if (shrink->index == 0) {
    decision_make(shrink, SHRINK_COMMIT, -1);
  } else {
    shrink->phase = SHRINK_VOTED;
    shrink->has_voted = true;
    shrink->parent_index = -1; /* makes advance_voted send the vote at once */
  }
}

/* ---- After this rank's vote ---- */

/* A rank that closes the old communicator names its successor, which proves a commit. It does not
 * say whether the shrink was permanent, so assume that it was, which is the safe side. */
static bool commit_if_left(struct shrink *shrink, int index) {
  if (!tree_left_after_commit(shrink, index))
    return false;
  shrink->is_permanent = true;
  decision_make(shrink, SHRINK_COMMIT, -1);
  return true;
}

/* For the first live survivor, once the coordinator has dropped out. A rank that is undecided
 * replies to a query by voting to this rank. */
static void run_backup_coordinator(struct shrink *shrink, bool should_send) {
  bool all_are_undecided = true;
  for (int index = shrink->index + 1; index < shrink->size; index++) {
    if (tree_live_ancestor(shrink, index) >= 0 || tree_has_dropped_out(shrink, index))
      continue;
    if (commit_if_left(shrink, index))
      return;
    all_are_undecided &= shrink_has_vote_of(shrink, index);
    if (should_send && !shrink_has_vote_of(shrink, index))
      shrink_send_request(shrink, shrink->survivors[index], SHRINK_QUERY);
  }
  struct error error;
  if (all_are_undecided && describe_loss(shrink, 0, &error))
    abort_with(shrink, &error, -1);
}

/* The last try before abandoning the ballot, when an ancestor is stopped or cut off. If there has
 * been a commit, the coordinator or one of its children knows of it. Joining the new communicator
 * is better than leaving it a rank short. */
static void query_top_of_tree(struct shrink *shrink, bool should_send) {
  for (int index = 0; index < shrink->size; index = index ? 2 * index : 1) {
    if (index == shrink->index)
      continue;
    if (commit_if_left(shrink, index))
      return;
    if (should_send)
      shrink_send_request(shrink, shrink->survivors[index], SHRINK_QUERY);
  }
  if (clock_now() >= shrink->abandon_at)
    decision_make(shrink, SHRINK_ABANDONED, -1);
}

static void advance_voted(struct shrink *shrink, bool is_resend_due) {
  int parent = tree_live_parent(shrink);
  bool should_send = is_resend_due || parent != shrink->parent_index;
  shrink->parent_index = parent;
  if (parent == shrink->index)
    run_backup_coordinator(shrink, should_send);
  else if (!commit_if_left(shrink, parent) && should_send)
    shrink_send_request(shrink, shrink->survivors[parent], SHRINK_VOTE);
  struct error error;
  /* A lost rank may know the outcome, so no other rank can take its part. */
  for (int index = 0; is_resend_due && shrink->phase == SHRINK_VOTED && index < shrink->size;
       index++)
    if (detector_is_lost(shrink->shared, shrink->survivors[index]) &&
        describe_loss(shrink, index, &error))
      agreement_give_up(shrink, &error);
  if (shrink->phase == SHRINK_VOTED && is_overdue(shrink, TIMEOUT_GRACE_PERIOD) &&
      time_out(shrink, parent == shrink->index ? 0 : parent, &error))
    agreement_give_up(shrink, &error);
  if (shrink->phase == SHRINK_VOTED && shrink_is_about_to_abandon(shrink))
    query_top_of_tree(shrink, is_resend_due);
}

/* Before its vote, a rank aborts by itself. After it, the reason goes up the tree with the vote. */
static void request_abort(struct shrink *shrink, const struct error *reason, int source) {
  if (shrink->phase == SHRINK_PREPARING) {
    abort_with(shrink, reason, source);
  } else if (!shrink->reason.result) {
    shrink->reason = *reason;
    shrink->resend_at = 0;
  }
}

/* ---- The caller's side ---- */

ecclResult_t agreement_begin(struct shrink *shrink, struct error *error) {
  ASSERT_LOCKED();
  assert(shrink->survivors[shrink->index] == shrink->shared->parent.rank);
  struct shrink_state *state = shrink_state_of(shrink->shared);
  if (!state || !decision_reserve(state))
    return error_no_memory(error);
  if (state->active)
    return error_set(error, ecclInvalidUsage, "another thread is shrinking the communicator");
  if (shrink->index == 0) {
    TRY(random_fill(&shrink->ballot, sizeof shrink->ballot, error));
    shrink->ballot |= 1; /* 0 means no ballot */
  }
  state->active = shrink;
  state->attempts++;
  shrink->digest = hash_bytes(HASH_START, shrink->survivors, (size_t)shrink->size * sizeof(int));
  shrink->parent_index = shrink->index ? tree_parent(shrink->index) : 0;
  shrink->begun_at = clock_now();
  shrink->abandon_at = NEVER;
  return ecclSuccess;
}

void agreement_advance(struct shrink *shrink) {
  ASSERT_LOCKED();
  if (shrink->phase != SHRINK_ENDED && shrink->shared->closed) {
    error_describe(&shrink->reason, ecclInvalidUsage,
                   "rank %d aborted the communicator during the shrink",
                   shrink->survivors[shrink->index]);
    decision_make(shrink, SHRINK_ABORT, -1);
  }
  int64_t now = clock_now();
  bool is_resend_due = now >= shrink->resend_at;
  if (is_resend_due)
    shrink->resend_at = now + RESEND_INTERVAL;
  if (shrink->phase == SHRINK_PREPARING)
    advance_preparing(shrink, is_resend_due);
  if (shrink->phase == SHRINK_VOTED)
    advance_voted(shrink, is_resend_due);
}

void agreement_give_up(struct shrink *shrink, const struct error *reason) {
  if (shrink->phase == SHRINK_ENDED)
    return;
  shrink->abandon_at = clock_earlier(shrink->abandon_at, clock_now() + SHRINK_DECISION_TIMEOUT);
  request_abort(shrink, reason, -1);
}

/* ---- Messages ---- */

/* Returns whether the peer has begun a new attempt since it was last heard from. */
static bool record_heartbeat(struct shrink_peer *peer, const struct shrink_message *message) {
  bool is_new_attempt = peer->attempt != message->attempt;
  if (peer->digest != message->digest || !shrink_peer_is_active(peer))
    peer->digest_since = clock_now();
  peer->digest = message->digest;
  peer->attempt = message->attempt;
  peer->heard_at = clock_now();
  return is_new_attempt;
}

static void on_request(struct shrink *shrink, int peer, const struct shrink_message *request,
                       bool is_new_attempt) {
  struct comm_shared *shared = shrink->shared;
  /* A ballot that was meant for an earlier attempt of this rank must not be adopted. */
  bool is_addressed = request->peer_attempt == shared->shrinks->attempts;
  if (request->digest != shrink->digest) {
    shrink_send_request(shrink, peer, SHRINK_MISMATCH);
  } else if (request->kind == SHRINK_VOTE) {
    shared->shrinks->peers[peer].voted = request->ballot;
    shrink->is_permanent |= request->is_permanent;
    shrink->is_forced &= request->is_forced;
    shrink->has_pending_ack |= request->has_pending_ack;
    if (request->reason.result)
      request_abort(shrink, &request->reason, -1);
  } else if (request->kind == SHRINK_PREPARE && !shrink->ballot && is_addressed) {
    shrink->ballot = request->ballot;
    memcpy(shrink->settings, request->settings, sizeof shrink->settings);
    shrink->resend_at = 0;
  } else if (is_new_attempt) {
    shrink->resend_at = 0;
  }
}

static void on_reply(struct shrink *shrink, int peer, const struct shrink_message *reply) {
  bool is_for_ballot = shrink->ballot && reply->ballot == shrink->ballot;
  bool is_for_attempt = reply->digest == shrink->digest &&
                        reply->peer_attempt == shrink->shared->shrinks->attempts &&
                        shrink->phase == SHRINK_PREPARING;
  if (reply->kind == SHRINK_COMMIT && is_for_ballot && shrink->phase == SHRINK_VOTED) {
    int index = shrink_index_of(shrink, peer);
    /* Ignore a commit from a rank that has dropped out. This rank may since have told the backup
     * coordinator that it is undecided. */
    if (index >= 0 && !tree_has_dropped_out(shrink, index)) {
      shrink->is_permanent = reply->is_permanent;
      decision_make(shrink, SHRINK_COMMIT, peer);
    }
  } else if (reply->kind == SHRINK_ABORT && (is_for_ballot || is_for_attempt)) {
    struct error reason = reply->reason;
    if (reason.result == ecclRemoteError)
      check_for_deaths(shrink, &reason);
    abort_with(shrink, &reason, peer);
  } else if (reply->kind == SHRINK_ABANDONED && is_for_ballot) {
    shrink->shared->shrinks->peers[peer].abandoned = reply->ballot;
    request_abort(shrink, &reply->reason, peer);
  }
}

/* A failure of the sender's own is an ecclRemoteError on this rank. */
static void translate_reason(struct shrink_message *message) {
  struct error *reason = &message->reason;
  bool needs_reason = message->kind == SHRINK_ABORT || message->kind == SHRINK_ABANDONED;
  reason->text[sizeof reason->text - 1] = '\0';
  if ((reason->result || needs_reason) && reason->result != ecclInvalidUsage &&
      reason->result != ecclTimeout)
    reason->result = ecclRemoteError;
}

void agreement_receive(struct comm_shared *shared, int peer, struct shrink_message *message) {
  ASSERT_LOCKED();
  struct shrink_state *state = shrink_state_of(shared);
  if (!state) {
    fault_no_memory(&shared->parent);
    return;
  }
  translate_reason(message);
  struct shrink *shrink = state->active;
  if (quorum_receive(shared, peer, message)) {
    /* The thread in the shrink, which is woken below, acts on the new state. */
  } else if (message->kind <= SHRINK_QUERY) {
    bool is_new_attempt = record_heartbeat(&state->peers[peer], message);
    if (!decision_reply(shared, peer, message) && shrink)
      on_request(shrink, peer, message, is_new_attempt);
  } else if (message->kind == SHRINK_MISMATCH) {
    record_heartbeat(&state->peers[peer], message);
  } else {
    state->peers[peer].heard_at = 0;
    if (shrink)
      on_reply(shrink, peer, message);
  }
  if (shrink)
    library_wake_sleepers();
}
