#include "comm/agreement/state.h"

#include "fault/detector.h"

#include <stdlib.h>

/* A rank that is in a shrink resends its requests several times within this time. */
#define HEARTBEAT_TIMEOUT (600 * MILLISECOND)

struct shrink_state *shrink_state_of(struct comm_shared *shared) {
  if (!shared->shrinks)
    shared->shrinks = calloc(1, sizeof(struct shrink_state) +
                                    (size_t)shared->parent.size * sizeof(struct shrink_peer));
  return shared->shrinks;
}

void shrink_state_free(struct shrink_state *state) {
  if (state)
    free(state->decisions);
  free(state);
}

void shrink_send(struct comm_shared *shared, int peer, const struct shrink_message *message) {
  struct control_message control = control_message(CONTROL_SHRINK, false);
  struct shrink_message sent;
  memset(&sent, 0, sizeof sent);
  _Static_assert(sizeof sent <= sizeof control.shrink, "a shrink message fits a control message");
  /* Copy field by field, so that no uninitialised padding is sent. */
  sent.digest = message->digest;
  sent.ballot = message->ballot;
  sent.attempt = shared->shrinks->attempts;
  sent.peer_attempt = shared->shrinks->peers[peer].attempt;
  sent.kind = message->kind;
  sent.is_permanent = message->is_permanent;
  sent.is_forced = message->is_forced;
  sent.has_pending_ack = message->has_pending_ack;
  memcpy(sent.settings, message->settings, sizeof sent.settings);
  if (message->reason.result)
    error_describe(&sent.reason, message->reason.result, "%s", message->reason.text);
  memcpy(control.shrink, &sent, sizeof sent);
  control_send(shared, peer, &control);
}

struct shrink_message shrink_message_of(const struct shrink *shrink,
                                        enum shrink_message_kind kind) {
  struct shrink_message message = {.digest = shrink->digest,
                                   .ballot = shrink->ballot,
                                   .kind = kind,
                                   .is_permanent = shrink->is_permanent,
                                   .is_forced = shrink->is_forced,
                                   .has_pending_ack = shrink->has_pending_ack,
                                   .reason = shrink->reason};
  memcpy(message.settings, shrink->settings, sizeof message.settings);
  return message;
}

void shrink_send_request(const struct shrink *shrink, int peer, enum shrink_message_kind kind) {
  struct shrink_message message = shrink_message_of(shrink, kind);
  if (!peer_table_is_backed_up(&shrink->shared->table, peer))
    shrink_send(shrink->shared, peer, &message);
}

static int compare_ranks(const void *a, const void *b) {
  return *(const int *)a - *(const int *)b;
}

int shrink_index_of(const struct shrink *shrink, int rank) {
  const int *found =
      bsearch(&rank, shrink->survivors, (size_t)shrink->size, sizeof rank, compare_ranks);
  return found ? (int)(found - shrink->survivors) : -1;
}

bool shrink_rank_has_ended(const struct comm_shared *shared, int rank) {
  /* A lost rank may have gone on with others, and finished the job, before it ended. */
  return !detector_is_lost(shared, rank) &&
         (detector_is_listed(shared, rank) ||
          peer_status_is_final(comm_shared_peer_status(shared, rank)));
}

bool shrink_peer_is_active(const struct shrink_peer *peer) {
  return peer->heard_at && clock_now() - peer->heard_at < HEARTBEAT_TIMEOUT;
}

bool shrink_has_mismatch_with(const struct shrink *shrink, int index, int64_t time) {
  const struct shrink_peer *peer = shrink_peer_at(shrink, index);
  int64_t start = clock_now() - time;
  return peer->digest != shrink->digest && shrink_peer_is_active(peer) &&
         peer->digest_since <= start && shrink->begun_at <= start;
}

bool shrink_is_about_to_abandon(const struct shrink *shrink) {
  return clock_now() >= shrink->abandon_at - SHRINK_DECISION_TIMEOUT / 2;
}
