#include "comm/agreement/quorum.h"

/* A running process answers at once, from its progress thread. */
#define ACKNOWLEDGEMENT_TIME (2 * SECOND)

static void send_bare(struct family *family, int peer, enum shrink_message_kind kind,
                      uint64_t ballot, bool is_binding) {
  shrink_send(family, peer,
              &(struct shrink_message){.ballot = ballot, .kind = kind, .is_binding = is_binding});
}

static bool has_majority(const struct shrink *shrink) {
  int lead = 2 * shrink->size - shrink->family->parent.size;
  return lead > 0 || (lead == 0 && shrink->survivors[0] == 0);
}

static bool has_ended(const struct family *family, int rank) {
  return family->departures.fates[rank] == FATE_DEAD ||
         absence_is_final(family->mailbox.peers[rank].absence);
}

/* ---- Survivors ---- */

/* If the rank that was given the promise has ended, others may have gone on from its shrink. They
 * would not acknowledge this one, so it can still commit by acknowledgements. */
static ecclResult_t check_promise(struct shrink *shrink, int rank, bool repeats,
                                  struct error *error) {
  struct family *family = shrink->family;
  if (shrink->is_forced || has_ended(family, rank)) {
    shrink->has_promise = true;
    return ecclSuccess;
  }
  if (repeats)
    send_bare(family, rank, SHRINK_ACKNOWLEDGE, family->shrinks->peers[rank].promised, true);
  if (clock_now() - shrink->begun_at < 2 * ACKNOWLEDGEMENT_TIME)
    return ecclInProgress;
  char who[PEER_TEXT_SIZE];
  return error_set(
      error, ecclInvalidUsage,
      "rank %d has acknowledged its exclusion by %s, which does not answer and may go on "
      "in another group; if it cannot, pass ECCL_SHRINK_FORCE",
      family->parent.rank, family_peer_text(family, rank, who));
}

ecclResult_t quorum_check_voter(struct shrink *shrink, bool repeats, struct error *error) {
  const struct family *family = shrink->family;
  const struct shrink_state *state = family->shrinks;
  char who[PEER_TEXT_SIZE];
  for (int place = 0; place < shrink->size; place++) {
    int rank = shrink->survivors[place];
    if (place == shrink->place ? state->is_excluded : state->peers[rank].is_excluded)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, and other ranks have gone on without it",
          family_peer_text(family, rank, who));
    if (state->peers[rank].may_be_excluded && !shrink->is_forced)
      return error_set(
          error, ecclInvalidUsage,
          "%s was excluded by an earlier shrink, which may have succeeded on other ranks",
          family_peer_text(family, rank, who));
  }
  for (int rank = 0; rank < family->parent.size; rank++)
    if (state->peers[rank].promised)
      TRY(check_promise(shrink, rank, repeats, error));
  return ecclSuccess;
}

static bool cannot_go_on(const struct shrink *shrink, int rank) {
  const struct family *family = shrink->family;
  const struct shrink_peer *peer = &family->shrinks->peers[rank];
  if (peer->is_excluded || peer->acknowledged == shrink->ballot)
    return true;
  return has_ended(family, rank) && !(shrink->is_binding && family->mailbox.peers[rank].successor);
}

ecclResult_t quorum_check(struct shrink *shrink, bool repeats, struct error *error) {
  const struct family *family = shrink->family;
  if (shrink->is_forced || (has_majority(shrink) && !shrink->has_promise))
    return ecclSuccess;
  bool asks = repeats || !shrink->asked_at;
  if (!shrink->asked_at)
    shrink->asked_at = clock_now();
  int missing = -1;
  for (int rank = family->parent.size - 1; rank >= 0; rank--) {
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
  if (clock_now() < deadline && !family->mailbox.peers[missing].successor)
    return ecclInProgress;
  char who[PEER_TEXT_SIZE];
  return error_set(error, ecclInvalidUsage,
                   "%d of %d ranks are no majority%s, and %s is not known to be dead and has not "
                   "acknowledged its exclusion, so it may go on in another group; if it cannot, "
                   "pass ECCL_SHRINK_FORCE",
                   shrink->size, family->parent.size,
                   shrink->has_promise ? " of those that no other shrink has excluded" : "",
                   family_peer_text(family, missing, who));
}

void quorum_conclude(const struct shrink *shrink) {
  struct family *family = shrink->family;
  bool excludes = shrink->outcome == SHRINK_COMMIT && shrink->is_binding;
  for (int rank = 0; rank < family->parent.size; rank++) {
    if (shrink_has_survivor(shrink, rank))
      continue;
    family->shrinks->peers[rank].is_excluded |= excludes;
    /* A later majority then lies within the new communicator, and overlaps any majority of that. */
    family->shrinks->peers[rank].may_be_excluded |=
        shrink->outcome == SHRINK_WITHDRAWN && shrink->is_binding;
    /* On the link, this comes before any news that this rank has ended. */
    if (excludes && mailbox_is_linked(&family->mailbox, rank))
      send_bare(family, rank, SHRINK_EXCLUDED, shrink->ballot, true);
    else if (shrink->asked_at && mailbox_is_linked(&family->mailbox, rank))
      send_bare(family, rank, SHRINK_ABORT, shrink->ballot, false);
  }
}

/* ---- Excluded ranks ---- */

static bool may_acknowledge(const struct family *family, int asker) {
  const struct shrink *own = family->shrinks->active;
  if (family->shrinks->is_excluded)
    return true;
  if (family->mailbox.successor || (own && own->phase != SHRINK_OPEN))
    return false;
  /* Of two minorities that exclude each other, the one with the lower rank goes on. */
  return !own || shrink_has_survivor(own, asker) ||
         (!has_majority(own) && !own->is_forced && asker < own->survivors[0]);
}

static void answer_exclusion(struct family *family, int peer,
                             const struct shrink_message *message) {
  bool is_binding = message->is_binding || context_has_failed_rank(&family->parent);
  if (is_binding && !may_acknowledge(family, peer))
    return;
  if (is_binding)
    family->shrinks->peers[peer].promised = message->ballot;
  send_bare(family, peer, SHRINK_ACKNOWLEDGE, message->ballot, is_binding);
}

static void take_acknowledgement(struct family *family, int peer,
                                 const struct shrink_message *message) {
  struct shrink *shrink = family->shrinks->active;
  if (shrink && shrink->phase == SHRINK_OPEN && shrink->ballot == message->ballot) {
    family->shrinks->peers[peer].acknowledged = message->ballot;
    shrink->is_binding |= message->is_binding;
  } else if (message->is_binding) {
    send_bare(family, peer, SHRINK_ABORT, message->ballot, false);
  }
}

bool quorum_receive(struct family *family, int peer, const struct shrink_message *message) {
  struct shrink_peer *sender = &family->shrinks->peers[peer];
  bool is_request = message->kind <= SHRINK_QUERY || message->kind == SHRINK_EXCLUDE ||
                    message->kind == SHRINK_ACKNOWLEDGE;
  if (sender->is_excluded) {
    if (is_request)
      send_bare(family, peer, SHRINK_EXCLUDED, 0, true);
  } else if (message->kind == SHRINK_EXCLUDED) {
    family->shrinks->is_excluded = true;
  } else if (message->kind == SHRINK_EXCLUDE) {
    answer_exclusion(family, peer, message);
  } else if (message->kind == SHRINK_ACKNOWLEDGE) {
    take_acknowledgement(family, peer, message);
  } else if (message->kind == SHRINK_ABORT && sender->promised &&
             sender->promised == message->ballot) {
    sender->promised = 0;
  } else {
    return false;
  }
  return true;
}
