#include "comm/agreement/quorum.h"

#include "fault/fault.h"

/* A running process acknowledges at once, from its progress thread. */
#define ACK_TIMEOUT (2 * SECOND)

static void send_quorum_message(struct comm_shared *shared, int peer, enum shrink_message_kind kind,
                                uint64_t ballot, bool is_permanent) {
  shrink_send(
      shared, peer,
      &(struct shrink_message){.ballot = ballot, .kind = kind, .is_permanent = is_permanent});
}

/* In a tie, the side that has rank 0 wins. */
static bool has_majority(const struct shrink *shrink) {
  int margin = 2 * shrink->size - shrink->shared->parent.size;
  return margin > 0 || (margin == 0 && shrink->survivors[0] == 0);
}

/* ---- Survivors ---- */

/* This rank has acknowledged a ballot of `rank`. If that coordinator has ended, the outcome cannot
 * be learnt, and its survivors may have committed. They would not acknowledge the present shrink,
 * so that may still commit by acknowledgements, but no longer by a majority. */
static ecclResult_t check_pending_ack(struct shrink *shrink, int rank, bool is_resend_due,
                                      struct error *error) {
  struct comm_shared *shared = shrink->shared;
  if (shrink->is_forced || shrink_rank_has_ended(shared, rank)) {
    shrink->has_pending_ack = true;
    return ecclSuccess;
  }
  /* The coordinator replies to a repeated acknowledgement with the outcome, if there is one. */
  if (is_resend_due)
    send_quorum_message(shared, rank, SHRINK_ACKNOWLEDGE, shared->shrinks->peers[rank].pending_ack,
                        true);
  if (clock_now() - shrink->begun_at < 2 * ACK_TIMEOUT)
    return ecclInProgress;
  char name[PEER_TEXT_SIZE];
  return error_set(
      error, ecclInvalidUsage,
      "rank %d has acknowledged its exclusion by %s, which does not answer and may go on "
      "in another group; if it cannot, pass ECCL_SHRINK_FORCE",
      shared->parent.rank, comm_shared_peer_text(shared, rank, name));
}

ecclResult_t quorum_check_voter(struct shrink *shrink, bool is_resend_due, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  const struct shrink_state *state = shared->shrinks;
  char name[PEER_TEXT_SIZE];
  for (int index = 0; index < shrink->size; index++) {
    int rank = shrink->survivors[index];
    if (index == shrink->index ? state->is_excluded : state->peers[rank].is_excluded)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, and other ranks have gone on without it",
          comm_shared_peer_text(shared, rank, name));
    if (state->peers[rank].may_be_excluded && !shrink->is_forced)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, which may have succeeded on other ranks",
          comm_shared_peer_text(shared, rank, name));
  }
  for (int rank = 0; rank < shared->parent.size; rank++)
    if (state->peers[rank].pending_ack)
      TRY(check_pending_ack(shrink, rank, is_resend_due, error));
  return ecclSuccess;
}

/* A rank that has left for a successor has not stopped: it continues in that communicator. */
static bool cannot_continue(const struct shrink *shrink, int rank) {
  const struct comm_shared *shared = shrink->shared;
  const struct shrink_peer *peer = &shared->shrinks->peers[rank];
  if (peer->is_excluded || peer->acknowledged == shrink->ballot)
    return true;
  return shrink_rank_has_ended(shared, rank) &&
         !(shrink->is_permanent && shared->table.peers[rank].successor);
}

ecclResult_t quorum_check(struct shrink *shrink, bool is_resend_due, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  if (shrink->is_forced || (has_majority(shrink) && !shrink->has_pending_ack))
    return ecclSuccess;
  bool should_send = is_resend_due || !shrink->acks_requested_at;
  if (!shrink->acks_requested_at)
    shrink->acks_requested_at = clock_now();
  int missing = -1;
  for (int rank = shared->parent.size - 1; rank >= 0; rank--) {
    if (shrink_has_survivor(shrink, rank) || cannot_continue(shrink, rank))
      continue;
    missing = rank;
    if (should_send)
      shrink_send_request(shrink, rank, SHRINK_EXCLUDE);
  }
  if (missing < 0)
    return ecclSuccess;
  int64_t deadline = clock_earlier(shrink->acks_requested_at + ACK_TIMEOUT,
                                   clock_deadline(shrink->begun_at, shrink->timeout_ms));
  if (clock_now() < deadline && !shared->table.peers[missing].successor)
    return ecclInProgress;
  char name[PEER_TEXT_SIZE];
  return error_set(error, ecclInvalidUsage,
                   "%d of %d ranks are no majority%s, and %s is not known to be dead and has not "
                   "acknowledged its exclusion, so it may go on in another group; if it cannot, "
                   "pass ECCL_SHRINK_FORCE",
                   shrink->size, shared->parent.size,
                   shrink->has_pending_ack ? " of those that no other shrink has excluded" : "",
                   comm_shared_peer_text(shared, missing, name));
}

void quorum_on_outcome(const struct shrink *shrink) {
  struct comm_shared *shared = shrink->shared;
  bool excludes = shrink->outcome == SHRINK_COMMIT && shrink->is_permanent;
  for (int rank = 0; rank < shared->parent.size; rank++) {
    if (shrink_has_survivor(shrink, rank))
      continue;
    shared->shrinks->peers[rank].is_excluded |= excludes;
    /* The shrink may have committed elsewhere. Keeping its excluded ranks out makes any later
     * majority lie within its survivors, and so overlap any majority of theirs. */
    shared->shrinks->peers[rank].may_be_excluded |=
        shrink->outcome == SHRINK_ABANDONED && shrink->is_permanent;
    /* On the connection, this message precedes the news that this rank has ended, so the excluded
     * rank cannot count that end towards a quorum of its own. */
    if (excludes && peer_table_is_connected(&shared->table, rank))
      send_quorum_message(shared, rank, SHRINK_EXCLUDED, shrink->ballot, true);
    else if (shrink->acks_requested_at && peer_table_is_connected(&shared->table, rank))
      send_quorum_message(shared, rank, SHRINK_ABORT, shrink->ballot, false);
  }
}

/* ---- Excluded ranks ---- */

static bool may_acknowledge(const struct comm_shared *shared, int requester) {
  const struct shrink *own = shared->shrinks->active;
  if (shared->shrinks->is_excluded)
    return true;
  /* This rank has committed or voted for a shrink of its own, and so may continue. */
  if (shared->table.successor || (own && own->phase != SHRINK_PREPARING))
    return false;
  /* If two minorities exclude each other, the one with the lower first rank continues. */
  return !own || shrink_has_survivor(own, requester) ||
         (!has_majority(own) && !own->is_forced && requester < own->survivors[0]);
}

static void on_exclude(struct comm_shared *shared, int peer, const struct shrink_message *message) {
  bool is_permanent = message->is_permanent || fault_has_failed_rank(&shared->parent);
  if (is_permanent && !may_acknowledge(shared, peer))
    return;
  if (is_permanent)
    shared->shrinks->peers[peer].pending_ack = message->ballot;
  send_quorum_message(shared, peer, SHRINK_ACKNOWLEDGE, message->ballot, is_permanent);
}

static void on_acknowledge(struct comm_shared *shared, int peer,
                           const struct shrink_message *message) {
  struct shrink *shrink = shared->shrinks->active;
  if (shrink && shrink->phase == SHRINK_PREPARING && shrink->ballot == message->ballot) {
    shared->shrinks->peers[peer].acknowledged = message->ballot;
    shrink->is_permanent |= message->is_permanent;
  } else if (message->is_permanent) {
    /* The ballot has ended without excluding the peer, which is waiting to hear that. */
    send_quorum_message(shared, peer, SHRINK_ABORT, message->ballot, false);
  }
}

bool quorum_receive(struct comm_shared *shared, int peer, const struct shrink_message *message) {
  struct shrink_peer *sender = &shared->shrinks->peers[peer];
  bool is_request = message->kind <= SHRINK_QUERY || message->kind == SHRINK_EXCLUDE ||
                    message->kind == SHRINK_ACKNOWLEDGE;
  if (sender->is_excluded) {
    if (is_request)
      send_quorum_message(shared, peer, SHRINK_EXCLUDED, 0, true);
  } else if (message->kind == SHRINK_EXCLUDED) {
    shared->shrinks->is_excluded = true;
  } else if (message->kind == SHRINK_EXCLUDE) {
    on_exclude(shared, peer, message);
  } else if (message->kind == SHRINK_ACKNOWLEDGE) {
    on_acknowledge(shared, peer, message);
  } else if (message->kind == SHRINK_ABORT && sender->pending_ack &&
             sender->pending_ack == message->ballot) {
    sender->pending_ack = 0;
  } else {
    return false;
  }
  return true;
}
