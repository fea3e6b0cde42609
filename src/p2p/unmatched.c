#include "p2p/unmatched.h"

#include "fault/fault.h"

#include <stdlib.h>

static int stranded_in_process;

/* ---- On a finalized rank ---- */

void unmatched_decline(struct post_office *office, int peer) {
  /* Its offers may still be on the lane. */
  post_contacted(office, peer, true);
  if (office->by_rank[peer])
    office->by_rank[peer]->must_decline = true;
}

void unmatched_decline_all(struct post_office *office) {
  LIST_FOR_EACH(struct correspondent, with, &office->correspondents, link) {
    unmatched_decline(office, with->rank);
  }
}

static bool has_unannounced_sends(const struct correspondent *with) {
  LIST_FOR_EACH(struct request, request, &with->outgoing, link) {
    if (request->message.phase == PHASE_ANNOUNCE)
      return true;
  }
  return !list_empty(&with->held);
}

/* False if it must be tried again. */
static bool decline(struct correspondent *with, struct channel *channel) {
  struct list *envelopes = &with->family->post.envelopes;
  /* Sending may read a notice that withdraws an offer, and so changes that list. */
  struct list offers = LIST_INITIALIZER(offers);
  LIST_FOR_EACH(struct envelope, envelope, envelopes, link) {
    if (envelope->from == with && envelope->letter.kind == LETTER_OFFER)
      list_move(&offers, &envelope->link);
  }
  bool has_room = true;
  for (struct envelope *offer; (offer = LIST_POP(&offers, struct envelope, link));) {
    struct parcel parcel =
        letter_parcel((struct letter){.id = offer->letter.id, .kind = LETTER_DECLINE}, "", 0);
    has_room = has_room && send_control(channel, &parcel);
    if (has_room)
      free(offer);
    else
      list_append(envelopes, &offer->link);
  }
  struct parcel parcel = letter_parcel((struct letter){.kind = LETTER_FINAL}, "", 0);
  return has_room && !has_unannounced_sends(with) && send_control(channel, &parcel);
}

void unmatched_send_declines(struct correspondent *with, struct channel *channel) {
  with->must_decline = !channel->mailbox->peers[with->rank].absence && !decline(with, channel);
}

/* ---- Requests with one peer ---- */

void unmatched_note_failed_peer(struct post_office *office, int peer) {
  struct correspondent *with = post_correspondent(office, peer);
  if (with)
    with->has_failed = true;
}

static bool is_stranded(const struct request *request) {
  const struct message *message = &request->message;
  const struct correspondent *with = message->with;
  if (message->envelope || message->phase == PHASE_LANDING)
    return false;
  return message->is_declined || with->family->mailbox.peers[with->rank].absence ||
         (with->is_final && message->phase == PHASE_POSTED) ||
         (with->has_failed && !request->context->is_pair);
}

void unmatched_check_peer(struct correspondent *with) {
  LIST_FOR_EACH(struct request, request, &with->family->post.requests, message.member) {
    if (request->message.with == with && request->started && is_stranded(request))
      failure_peer_absent(request, with->rank);
  }
}

/* ---- Receives from any source ---- */

static bool is_awaited_from_any_source(const struct request *request) {
  return request->started && !request->message.with && request_waiting(request) >= WAITING_TIMED;
}

static bool may_send(const struct context *context, int peer) {
  const struct family *family = context->family;
  const struct correspondent *from = family->post.by_rank[peer];
  if (from && from->is_blocked)
    return true;
  if (peer == family->parent.rank)
    return (context->size == 1 && !family->finalized) || (from && !list_empty(&from->held));
  bool is_done = from && (from->is_final || (from->has_failed && !context->is_pair));
  return !is_done && !family->mailbox.peers[peer].absence;
}

/* The last peer that a receive from any source could have waited for, if none is left; else -1. */
static int last_of_gone_sources(const struct context *context) {
  int last = context->family->parent.rank;
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_family_rank(context, rank);
    if (may_send(context, peer))
      return -1;
    last = rank == context->rank ? last : peer;
  }
  return last;
}

void unmatched_check_any_source(struct post_office *office) {
  office->must_check_sources = false;
  LIST_FOR_EACH(struct request, receive, &office->posted, link) {
    if (!is_awaited_from_any_source(receive))
      continue;
    int last = last_of_gone_sources(receive->context);
    if (last >= 0 || receive->context->has_failed_peer)
      failure_peer_absent(receive, last >= 0 ? last : ECCL_ANY_SOURCE);
  }
}

/* Only a peer with a link to this rank says that it leaves. Each probe opens one, so it asks one
 * more peer than it has found gone. */
static void probe_sources(struct post_office *office, const struct request *receive, int64_t now) {
  const struct context *context = receive->context;
  int gone = 0;
  for (int distance = 1, asked = 0; distance < context->size && asked <= gone; distance++) {
    int peer = context_family_rank(context, (context->rank + distance) % context->size);
    if (!may_send(context, peer)) {
      gone++;
    } else if (post_correspondent(office, peer)) {
      failure_probe(receive, peer, &office->by_rank[peer]->next_probe, now);
      asked++;
    }
  }
}

void unmatched_inspect_any_source(const struct request *receive, int64_t now) {
  struct post_office *office = &receive->context->family->post;
  if (!is_awaited_from_any_source(receive))
    return;
  office->must_check_sources = true;
  probe_sources(office, receive, now);
}

/* ---- Counting ---- */

void unmatched_strand(struct request *request) {
  if (request->message.is_stranded)
    return;
  request->message.is_stranded = true;
  request->context->family->post.stranded++;
  stranded_in_process++;
}

void unmatched_forget(struct request *request) {
  request->context->family->post.stranded--;
  stranded_in_process--;
}

bool unmatched_any_stranded(void) {
  return stranded_in_process > 0;
}
