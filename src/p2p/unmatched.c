#include "p2p/unmatched.h"

#include "fault/absent_peer.h"
#include "fault/fault.h"
#include "fault/watchdog.h"
#include "p2p/rendezvous.h"

#include <stdlib.h>

/* ---- On a finalized rank ---- */

static bool has_unannounced_sends(const struct p2p_peer *peer) {
  LIST_FOR_EACH(struct message, message, &peer->outgoing, link) {
    if (message->state == SEND_ANNOUNCING)
      return true;
  }
  return !list_empty(&peer->held);
}

/* Returns false if it must be tried again. */
static bool decline_all(struct p2p_peer *peer, struct channel *channel) {
  struct match_queues *queues = &peer->p2p->queues;
  /* A send may read a control message that withdraws an RTS, which changes the unexpected queue. So
   * the RTS frames are moved out of it first. */
  struct list declined = LIST_INITIALIZER(declined);
  LIST_FOR_EACH(struct unexpected_message, kept, &queues->unexpected.entries, match.link) {
    if (kept->peer == peer && kept->header.kind == P2P_RTS) {
      match_remove(&queues->unexpected, &kept->match);
      list_append(&declined, &kept->match.link);
    }
  }
  bool has_room = true;
  for (struct unexpected_message *rts;
       (rts = LIST_POP(&declined, struct unexpected_message, match.link));) {
    struct p2p_header header = {.id = rts->header.id, .kind = P2P_DECLINE};
    has_room = has_room && p2p_send_header(channel, header);
    if (has_room)
      free(rts);
    else
      match_add_unexpected(queues, &rts->match);
  }
  return has_room && !has_unannounced_sends(peer) &&
         p2p_send_header(channel, (struct p2p_header){.kind = P2P_FINAL});
}

void unmatched_send_declines(struct p2p_peer *peer, struct channel *channel) {
  bool is_present = comm_shared_peer_status(peer->p2p->task.shared, peer->rank) == PEER_PRESENT;
  peer->must_decline = is_present && !decline_all(peer, channel);
}

/* ---- Stranding ---- */

/* A finalize or destroy waits for every message, but lets those finish first that still can. */
static bool may_stay_pending(const struct request *request) {
  const struct comm_shared *shared = request->context->shared;
  return request_waiting(request) == WAITING_NONE ||
         (shared->finalized && shared->started > shared->p2p->stranded);
}

static void strand_or_fail(struct request *request, int peer) {
  if (!absent_peer_is_explained(request, peer))
    return;
  bool is_awaited = request_owner_waiting(request) != WAITING_NONE;
  if (!is_awaited)
    message_strand(message_of(request));
  if (!is_awaited && may_stay_pending(request))
    absent_peer_note(request, peer);
  else
    absent_peer_fail(request, peer);
  /* A receive that has failed alone must not take a message that a later receive could have. */
  if (request->own_error && message_of(request)->state == RECEIVE_POSTED)
    match_remove(&request->context->shared->p2p->queues.posted, &message_of(request)->match);
}

/* ---- Messages with one peer ---- */

void unmatched_on_frame(struct p2p_peer *peer, const struct p2p_header *header) {
  if (header->kind == P2P_FINAL) {
    peer->is_final = true;
    return;
  }
  struct message *send = rendezvous_find(peer, SEND_AWAITING_CTS, header->id);
  if (send)
    send->is_declined = peer->has_declined = true;
}

static bool awaits_match(const struct message *message) {
  return message->state == RECEIVE_POSTED || message->state == RECEIVE_PROBING;
}

static bool cannot_complete(const struct message *message) {
  const struct comm_context *context = message->request.context;
  const struct p2p_peer *peer = message->peer;
  if (message->unexpected || message->state == RECEIVE_COPYING_TO_DEVICE ||
      message->state == RECEIVE_CANCELLED ||
      (message->state == RECEIVE_PROBING && match_peek(&peer->p2p->queues, &message->match)))
    return false;
  return message->is_declined || comm_shared_peer_status(context->shared, peer->rank) ||
         (peer->is_final && awaits_match(message)) || (peer->has_failed && !context->is_pair);
}

void unmatched_check_peer(struct p2p_peer *peer) {
  struct comm_shared *shared = peer->p2p->task.shared;
  if (!messages_may_be_scanned(shared, &peer->next_check))
    return;
  LIST_FOR_EACH(struct request, request, &shared->messages, link) {
    const struct message *message = message_of(request);
    if (message->peer == peer && request->started && cannot_complete(message))
      strand_or_fail(request, peer->rank);
  }
}

/* ---- Receives from any source ---- */

static bool is_awaited_from_any_source(const struct request *request) {
  return request->started && request->peer == ECCL_ANY_SOURCE &&
         awaits_match(message_of(request)) && request_waiting(request) >= WAITING_TIMED;
}

static bool may_still_send(const struct comm_context *context, int rank) {
  const struct comm_shared *shared = context->shared;
  const struct p2p_peer *peer = shared->p2p->peers[rank];
  if (peer && peer->awaits_device)
    return true;
  /* Another thread may send to this rank itself, but that is only waited for if it is alone. */
  if (rank == shared->parent.rank)
    return (context->size == 1 && !shared->finalized) || (peer && !list_empty(&peer->held));
  bool is_done = peer && (peer->is_final || (peer->has_failed && !context->is_pair));
  return !is_done && comm_shared_peer_status(shared, rank) == PEER_PRESENT;
}

/* If no member can send any more, returns one of them for the error to name. Otherwise -1. */
static int last_source_if_all_gone(const struct comm_context *context) {
  int last = context->shared->parent.rank;
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_parent_rank(context, rank);
    if (may_still_send(context, peer))
      return -1;
    last = rank == context->rank ? last : peer;
  }
  return last;
}

void unmatched_check_any_source(struct p2p *p2p) {
  p2p->must_check_sources = false;
  LIST_FOR_EACH(struct request, request, &p2p->task.shared->messages, link) {
    if (!is_awaited_from_any_source(request))
      continue;
    int last = last_source_if_all_gone(request->context);
    if (last >= 0 || fault_has_failed_peer(request->context))
      strand_or_fail(request, last >= 0 ? last : ECCL_ANY_SOURCE);
  }
}

/* A peer says that it leaves only to the ranks that it is connected to. A probe makes such a
 * connection, so this probes one more peer than it has found gone. */
void unmatched_inspect_any_source(const struct request *receive, int64_t now) {
  const struct comm_context *context = receive->context;
  struct p2p *p2p = context->shared->p2p;
  if (!is_awaited_from_any_source(receive))
    return;
  p2p->must_check_sources = true;
  int gone = 0;
  for (int distance = 1, probed = 0; distance < context->size && probed <= gone; distance++) {
    int peer = context_parent_rank(context, (context->rank + distance) % context->size);
    if (!may_still_send(context, peer)) {
      gone++;
    } else if (p2p_peer_at(p2p, peer)) {
      watchdog_probe(receive, peer, now);
      probed++;
    }
  }
}
