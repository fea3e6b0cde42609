#include "p2p/unmatched.h"

#include "fault/fault.h"

#include <stdlib.h>

static int stranded_in_process;

/* ---- On a finalized rank ---- */

void unmatched_decline(struct p2p *p2p, int peer) {
  /* Its offers may still be on the lane. */
  p2p_contacted(p2p, peer, true);
  if (p2p->by_rank[peer])
    p2p->by_rank[peer]->must_decline = true;
}

void unmatched_decline_all(struct p2p *p2p) {
  LIST_FOR_EACH(struct p2p_peer, with, &p2p->correspondents, link) {
    unmatched_decline(p2p, with->rank);
  }
}

static bool has_unannounced_sends(const struct p2p_peer *with) {
  LIST_FOR_EACH(struct request, request, &with->outgoing, link) {
    if (request->message.phase == PHASE_ANNOUNCE)
      return true;
  }
  return !list_empty(&with->held);
}

/* False if it must be tried again. */
static bool decline(struct p2p_peer *with, struct channel *channel) {
  struct list *queue = &with->shared->p2p.unexpected;
  /* Sending may read a notice that withdraws an offer, and so changes that list. */
  struct list offers = LIST_INITIALIZER(offers);
  LIST_FOR_EACH(struct unexpected_message, unexpected, queue, link) {
    if (unexpected->from == with && unexpected->letter.kind == P2P_RTS)
      list_move(&offers, &unexpected->link);
  }
  bool has_room = true;
  for (struct unexpected_message *offer;
       (offer = LIST_POP(&offers, struct unexpected_message, link));) {
    struct send_request send =
        p2p_send_request((struct p2p_header){.id = offer->letter.id, .kind = P2P_DECLINE}, "", 0);
    has_room = has_room && send_control(channel, &send);
    if (has_room)
      free(offer);
    else
      list_append(queue, &offer->link);
  }
  struct send_request send = p2p_send_request((struct p2p_header){.kind = P2P_FINAL}, "", 0);
  return has_room && !has_unannounced_sends(with) && send_control(channel, &send);
}

void unmatched_send_declines(struct p2p_peer *with, struct channel *channel) {
  with->must_decline = !channel->table->peers[with->rank].status && !decline(with, channel);
}

/* ---- Requests with one peer ---- */

void unmatched_note_failed_peer(struct p2p *p2p, int peer) {
  struct p2p_peer *with = p2p_p2p_peer(p2p, peer);
  if (with)
    with->has_failed = true;
}

static bool is_stranded(const struct request *request) {
  const struct message *message = &request->message;
  const struct p2p_peer *with = message->with;
  if (message->unexpected || message->phase == PHASE_LANDING)
    return false;
  return message->is_declined || with->shared->table.peers[with->rank].status ||
         (with->is_final && message->phase == PHASE_POSTED) ||
         (with->has_failed && !request->context->is_pair);
}

void unmatched_check_peer(struct p2p_peer *with) {
  LIST_FOR_EACH(struct request, request, &with->shared->p2p.requests, message.member) {
    if (request->message.with == with && request->started && is_stranded(request))
      fault_peer_absent(request, with->rank);
  }
}

/* ---- Receives from any source ---- */

static bool is_awaited_from_any_source(const struct request *request) {
  return request->started && !request->message.with && request_waiting(request) >= WAITING_TIMED;
}

static bool may_send(const struct comm_context *context, int peer) {
  const struct comm_shared *shared = context->shared;
  const struct p2p_peer *from = shared->p2p.by_rank[peer];
  if (from && from->is_blocked)
    return true;
  if (peer == shared->parent.rank)
    return (context->size == 1 && !shared->finalized) || (from && !list_empty(&from->held));
  bool is_done = from && (from->is_final || (from->has_failed && !context->is_pair));
  return !is_done && !shared->table.peers[peer].status;
}

/* The last peer that a receive from any source could have waited for, if none is left; else -1. */
static int last_of_gone_sources(const struct comm_context *context) {
  int last = context->shared->parent.rank;
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_parent_rank(context, rank);
    if (may_send(context, peer))
      return -1;
    last = rank == context->rank ? last : peer;
  }
  return last;
}

void unmatched_check_any_source(struct p2p *p2p) {
  p2p->must_check_sources = false;
  LIST_FOR_EACH(struct request, receive, &p2p->posted, link) {
    if (!is_awaited_from_any_source(receive))
      continue;
    int last = last_of_gone_sources(receive->context);
    if (last >= 0 || receive->context->has_failed_peer)
      fault_peer_absent(receive, last >= 0 ? last : ECCL_ANY_SOURCE);
  }
}

/* Only a peer with a link to this rank says that it leaves. Each probe opens one, so it asks one
 * more peer than it has found gone. */
static void probe_sources(struct p2p *p2p, const struct request *receive, int64_t now) {
  const struct comm_context *context = receive->context;
  int gone = 0;
  for (int distance = 1, asked = 0; distance < context->size && asked <= gone; distance++) {
    int peer = context_parent_rank(context, (context->rank + distance) % context->size);
    if (!may_send(context, peer)) {
      gone++;
    } else if (p2p_p2p_peer(p2p, peer)) {
      fault_probe(receive, peer, &p2p->by_rank[peer]->next_probe, now);
      asked++;
    }
  }
}

void unmatched_inspect_any_source(const struct request *receive, int64_t now) {
  struct p2p *p2p = &receive->context->shared->p2p;
  if (!is_awaited_from_any_source(receive))
    return;
  p2p->must_check_sources = true;
  probe_sources(p2p, receive, now);
}

/* ---- Counting ---- */

void unmatched_strand(struct request *request) {
  if (request->message.is_stranded)
    return;
  request->message.is_stranded = true;
  request->context->shared->p2p.stranded++;
  stranded_in_process++;
}

void unmatched_forget(struct request *request) {
  request->context->shared->p2p.stranded--;
  stranded_in_process--;
}

bool unmatched_any_stranded(void) {
  return stranded_in_process > 0;
}
