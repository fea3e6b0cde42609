#include "comm/agreement/quorum.h"
#include "fault/detector.h"
#include "fault/fault.h"

/* A running process answers at once, from its progress thread. */
#define ACKNOWLEDGEMENT_TIME (2 * SECOND)

static void send_bare(struct comm_shared *shared, int peer, enum shrink_message_kind kind,
                      uint64_t ballot, bool is_binding) {
  shrink_send(shared, peer,
              &(struct shrink_message){.ballot = ballot, .kind = kind, .is_binding = is_binding});
}

static bool has_majority(const struct shrink *shrink) {
  int lead = 2 * shrink->size - shrink->shared->parent.size;
  return lead > 0 || (lead == 0 && shrink->survivors[0] == 0);
}

static bool has_ended(const struct comm_shared *shared, int rank) {
  return detector_is_dead(shared, rank) || peer_status_is_final(shared->table.peers[rank].status);
}

/* ---- Survivors ---- */

/* If the rank that was given the promise has ended, others may have gone on from its shrink. They
 * would not acknowledge this one, so it can still commit by acknowledgements. */
static ecclResult_t check_promise(struct shrink *shrink, int rank, bool repeats,
                                  struct error *error) {
  struct comm_shared *shared = shrink->shared;
  if (shrink->is_forced || has_ended(shared, rank)) {
    shrink->has_promise = true;
    return ecclSuccess;
  }
  if (repeats)
    send_bare(shared, rank, SHRINK_ACKNOWLEDGE, shared->shrinks->peers[rank].promised, true);
  if (clock_now() - shrink->begun_at < 2 * ACKNOWLEDGEMENT_TIME)
    return ecclInProgress;
  char who[PEER_TEXT_SIZE];
  return error_set(
      error, ecclInvalidUsage,
      "rank %d has acknowledged its exclusion by %s, which does not answer and may go on "
      "in another group; if it cannot, pass ECCL_SHRINK_FORCE",
      shared->parent.rank, comm_shared_peer_text(shared, rank, who));
}

ecclResult_t quorum_check_voter(struct shrink *shrink, bool repeats, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  const struct shrink_state *state = shared->shrinks;
  char who[PEER_TEXT_SIZE];
  for (int place = 0; place < shrink->size; place++) {
    int rank = shrink->survivors[place];
    if (place == shrink->place ? state->is_excluded : state->peers[rank].is_excluded)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, and other ranks have gone on without it",
          comm_shared_peer_text(shared, rank, who));
    if (state->peers[rank].may_be_excluded && !shrink->is_forced)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, which may have succeeded on other ranks",
          comm_shared_peer_text(shared, rank, who));
  }
  for (int rank = 0; rank < shared->parent.size; rank++)
    if (state->peers[rank].promised)
      TRY(check_promise(shrink, rank, repeats, error));
  return ecclSuccess;
}

static bool cannot_go_on(const struct shrink *shrink, int rank) {
  const struct comm_shared *shared = shrink->shared;
  const struct shrink_peer *peer = &shared->shrinks->peers[rank];
  if (peer->is_excluded || peer->acknowledged == shrink->ballot)
    return true;
  return has_ended(shared, rank) && !(shrink->is_binding && shared->table.peers[rank].successor);
}

ecclResult_t quorum_check(struct shrink *shrink, bool repeats, struct error *error) {
  const struct comm_shared *shared = shrink->shared;
  if (shrink->is_forced || (has_majority(shrink) && !shrink->has_promise))
    return ecclSuccess;
  bool asks = repeats || !shrink->asked_at;
  if (!shrink->asked_at)
    shrink->asked_at = clock_now();
  int missing = -1;
  for (int rank = shared->parent.size - 1; rank >= 0; rank--) {
    if (shrink_has_survivor(shrink, rank) || cannot_go_on(shrink, rank))
      continue;
    missing = rank;
    if (asks)
      shrink_repeat(shrink, rank, SHRINK_EXCLUDE);
  }
  if (missing < 0)
    return ecclSuccess;
  int64_t deadline = clock_earlier(shrink->asked_at + ACKNOWLEDGEMENT_TIME,
                                   clock_deadline(shrink->begun_at, shrink->timeout_ms));
  if (clock_now() < deadline && !shared->table.peers[missing].successor)
    return ecclInProgress;
  char who[PEER_TEXT_SIZE];
  return error_set(error, ecclInvalidUsage,
                   "%d of %d ranks are no majority%s, and %s is not known to be dead and has not "
                   "acknowledged its exclusion, so it may go on in another group; if it cannot, "
                   "pass ECCL_SHRINK_FORCE",
                   shrink->size, shared->parent.size,
                   shrink->has_promise ? " of those that no other shrink has excluded" : "",
                   comm_shared_peer_text(shared, missing, who));
}

void quorum_conclude(const struct shrink *shrink) {
  struct comm_shared *shared = shrink->shared;
  bool excludes = shrink->outcome == SHRINK_COMMIT && shrink->is_binding;
  for (int rank = 0; rank < shared->parent.size; rank++) {
    if (shrink_has_survivor(shrink, rank))
      continue;
    shared->shrinks->peers[rank].is_excluded |= excludes;
    /* A later majority then lies within the new communicator, and overlaps any majority of that. */
    shared->shrinks->peers[rank].may_be_excluded |=
        shrink->outcome == SHRINK_WITHDRAWN && shrink->is_binding;
    /* On the link, this comes before any news that this rank has ended. */
    if (excludes && peer_table_is_connected(&shared->table, rank))
      send_bare(shared, rank, SHRINK_EXCLUDED, shrink->ballot, true);
    else if (shrink->asked_at && peer_table_is_connected(&shared->table, rank))
      send_bare(shared, rank, SHRINK_ABORT, shrink->ballot, false);
  }
}

/* ---- Excluded ranks ---- */

static bool may_acknowledge(const struct comm_shared *shared, int asker) {
  const struct shrink *own = shared->shrinks->active;
  if (shared->shrinks->is_excluded)
    return true;
  if (shared->table.successor || (own && own->phase != SHRINK_OPEN))
    return false;
  /* Of two minorities that exclude each other, the one with the lower rank goes on. */
  return !own || shrink_has_survivor(own, asker) ||
         (!has_majority(own) && !own->is_forced && asker < own->survivors[0]);
}

static void answer_exclusion(struct comm_shared *shared, int peer,
                             const struct shrink_message *message) {
  bool is_binding = message->is_binding || fault_has_failed_rank(&shared->parent);
  if (is_binding && !may_acknowledge(shared, peer))
    return;
  if (is_binding)
    shared->shrinks->peers[peer].promised = message->ballot;
  send_bare(shared, peer, SHRINK_ACKNOWLEDGE, message->ballot, is_binding);
}

static void take_acknowledgement(struct comm_shared *shared, int peer,
                                 const struct shrink_message *message) {
  struct shrink *shrink = shared->shrinks->active;
  if (shrink && shrink->phase == SHRINK_OPEN && shrink->ballot == message->ballot) {
    shared->shrinks->peers[peer].acknowledged = message->ballot;
    shrink->is_binding |= message->is_binding;
  } else if (message->is_binding) {
    send_bare(shared, peer, SHRINK_ABORT, message->ballot, false);
  }
}

bool quorum_receive(struct comm_shared *shared, int peer, const struct shrink_message *message) {
  struct shrink_peer *sender = &shared->shrinks->peers[peer];
  bool is_request = message->kind <= SHRINK_QUERY || message->kind == SHRINK_EXCLUDE ||
                    message->kind == SHRINK_ACKNOWLEDGE;
  if (sender->is_excluded) {
    if (is_request)
      send_bare(shared, peer, SHRINK_EXCLUDED, 0, true);
  } else if (message->kind == SHRINK_EXCLUDED) {
    shared->shrinks->is_excluded = true;
  } else if (message->kind == SHRINK_EXCLUDE) {
    answer_exclusion(shared, peer, message);
  } else if (message->kind == SHRINK_ACKNOWLEDGE) {
    take_acknowledgement(shared, peer, message);
  } else if (message->kind == SHRINK_ABORT && sender->promised &&
             sender->promised == message->ballot) {
    sender->promised = 0;
  } else {
    return false;
  }
  return true;
}
