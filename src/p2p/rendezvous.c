#include "p2p/rendezvous.h"

#include "base/wait.h"
#include "p2p/staging.h"
#include "transport/output_stores.h"

#include <stdlib.h>

#define CHUNK_BYTES FRAME_MAX_BYTES
/* Where frames cost little, a chunk for each active peer takes at most this much together. */
#define ALL_CHUNKS_BYTES (2 * MIB)
#define MIN_CHUNK_BYTES (8 * KIB)
#define CHUNKS_IN_PIPELINE 4
#define MAX_AHEAD_BYTES (3 * CHUNK_BYTES)
/* So many peers can each have a full window of chunks. */
#define FEW_PEERS 4

_Static_assert(STAGING_SLOT_BYTES % CHUNK_BYTES == 0, "a chunk lies within one staging slot");

struct withdrawn_rts {
  struct list link;
  uint32_t id;
};

struct message *rendezvous_find(const struct p2p_peer *peer, enum message_state state,
                                uint32_t id) {
  struct message *message =
      message_look_up(peer, state == SEND_AWAITING_CTS ? SENDS_BY_ID : RECEIVES_BY_ID, id);
  return message && message->state == state ? message : NULL;
}

/* ---- Frames to send ---- */

static char *rest_of(const struct message *message) {
  return (char *)message->request.args.buffer + message->bytes_done;
}

static bool is_staged_on_either_side(const struct message *send) {
  return send->request.staging || send->cts_mode == CTS_NO_ZERO_COPY;
}

static size_t zero_copy_bytes_of(const struct message *send, const struct channel *channel) {
  if (is_staged_on_either_side(send))
    return 0;
  return channel_p2p_zero_copy_bytes(channel, rest_of(send), send->bytes - send->bytes_done);
}

/* The sender copies the first chunk, and the receiver the last, while the other side idles. So a
 * short message has short chunks, unless the core has other messages or ranks to serve meanwhile.
 */
static size_t pipelined_chunk_bytes(const struct message *send) {
  const struct p2p *p2p = send->peer->p2p;
  size_t chunk = CHUNK_BYTES;
  if (p2p->started == 1 && backoff_may_spin())
    while (chunk > CHUNK_BYTES / 4 && chunk * CHUNKS_IN_PIPELINE > send->bytes)
      chunk /= 2;
  return size_min(chunk, size_max(ALL_CHUNKS_BYTES >> log2_up(p2p->active_peers), MIN_CHUNK_BYTES));
}

static size_t copied_chunk_bytes(const struct message *send, const struct channel *channel) {
  size_t rest = send->bytes - send->bytes_done;
  if (!channel_has_cheap_frames(channel))
    return size_min(rest, CHUNK_BYTES);
  size_t chunk = pipelined_chunk_bytes(send);
  /* The length may change during the message, and a chunk must not cross a staging slot. */
  if (is_staged_on_either_side(send))
    return size_min(rest, chunk - send->bytes_done % chunk);
  return size_min(rest, equal_part(rest, chunk));
}

/* Data in the RTS saves a round trip, but is lost work if the receive is not ready. Only one RTS at
 * a time has any, since it takes memory or a registration for as long as the receiver is away. */
static size_t bytes_in_rts(const struct message *message, const struct channel *channel,
                           size_t zero_copy_bytes) {
  const struct p2p_peer *peer = message->peer;
  if (!message->request.started || message->request.staging || !list_empty(&peer->awaiting_cts))
    return 0;
  if (!channel_has_cheap_frames(channel))
    return message->bytes > FRAME_MAX_BYTES ? zero_copy_bytes : 0;
  if (zero_copy_bytes || message->bytes <= EAGER_MAX_BYTES || peer->p2p->active_peers > FEW_PEERS)
    return zero_copy_bytes;
  return copied_chunk_bytes(message, channel);
}

void rendezvous_prepare(struct message *message, const struct channel *channel) {
  const struct p2p_args *args = &message->request.args;
  struct p2p_peer *peer = message->peer;
  struct p2p_header header = {args->count, message->id, args->tag, .type = args->type};
  size_t zero_copy_bytes = args->sends ? zero_copy_bytes_of(message, channel) : 0;
  size_t bytes = 0;
  if (message->state == SEND_ANNOUNCING) {
    header.kind = P2P_RTS;
    header.id = message->id = ++peer->last_rts_sent;
    message_index(message, SENDS_BY_ID, message->id);
    bytes = bytes_in_rts(message, channel, zero_copy_bytes);
  } else if (message->state == RECEIVE_CTS) {
    header.kind = P2P_CTS;
    header.count = message->cts_mode;
  } else {
    assert(message->state == SEND_DATA);
    header.kind = P2P_DATA;
    bytes = zero_copy_bytes ? zero_copy_bytes : copied_chunk_bytes(message, channel);
  }
  p2p_build_frame(&message->send, header, rest_of(message), bytes);
  message->send.allows_zero_copy = zero_copy_bytes > 0;
  message->send.is_bulk = header.kind == P2P_DATA && peer->p2p->active_peers > FEW_PEERS;
}

/* Where ranks outnumber cores, each wait for the peer costs a turn of all ranks on the core. */
void rendezvous_send_ahead(struct message *send, struct channel *channel) {
  send->bytes_ahead = send->send.frame.bytes;
  if (backoff_may_spin() || !channel_has_cheap_frames(channel) || !send->bytes_ahead ||
      send->send.zero_copy_id)
    return;
  struct p2p_header header = {.id = send->id, .kind = P2P_AHEAD, .type = send->request.args.type};
  while (send->bytes_ahead < size_min(send->bytes, MAX_AHEAD_BYTES)) {
    struct outgoing_frame frame;
    p2p_build_frame(&frame, header, rest_of(send) + send->bytes_ahead,
                    size_min(send->bytes - send->bytes_ahead, CHUNK_BYTES));
    if (!channel_send(channel, &frame))
      return;
    send->bytes_ahead += frame.frame.bytes;
  }
}

struct message *rendezvous_find_receive(const struct p2p_peer *peer,
                                        const struct p2p_header *header) {
  if (header->kind == P2P_DATA)
    return rendezvous_find(peer, RECEIVE_DATA, header->id);
  struct message *receive = message_look_up(peer, RECEIVES_BY_ID, header->id);
  return receive && receive->cts_mode == CTS_REMAINDER ? receive : NULL;
}

void rendezvous_on_cts(struct p2p_peer *peer, const struct p2p_header *header) {
  struct message *send = rendezvous_find(peer, SEND_AWAITING_CTS, header->id);
  if (!send)
    return;
  send->state = SEND_DATA;
  send->cts_mode = (enum cts_mode)header->count;
  send->request.stalled_since = 0;
  if (send->cts_mode == CTS_REMAINDER)
    send->bytes_done = send->bytes_ahead;
  list_remove(&send->link);
  if (send->request.started)
    list_append(send->bytes_done ? &peer->zero_copy : &peer->outgoing, &send->link);
}

/* ---- Withdrawn messages ---- */

void rendezvous_forget_rts(struct p2p_peer *peer, uint32_t id) {
  struct match_queue *unexpected = &peer->p2p->queues.unexpected;
  LIST_FOR_EACH(struct unexpected_message, kept, &unexpected->entries, match.link) {
    if (kept->peer == peer && kept->header.kind == P2P_RTS && kept->header.id == id) {
      match_remove(unexpected, &kept->match);
      free(kept);
      return;
    }
  }
  /* The control message may overtake the RTS, which travels on the channel. */
  bool is_unread = (int32_t)(id - peer->last_rts_seen) > 0;
  struct withdrawn_rts *withdrawn = is_unread ? malloc(sizeof *withdrawn) : NULL;
  if (withdrawn) {
    withdrawn->id = id;
    list_append(&peer->withdrawn, &withdrawn->link);
  }
}

static bool was_withdrawn(struct p2p_peer *peer, uint32_t id) {
  LIST_FOR_EACH(struct withdrawn_rts, withdrawn, &peer->withdrawn, link) {
    if (withdrawn->id == id) {
      list_remove(&withdrawn->link);
      free(withdrawn);
      return true;
    }
  }
  return false;
}

void rendezvous_free(struct p2p_peer *peer) {
  for (struct withdrawn_rts *first;
       (first = LIST_POP(&peer->withdrawn, struct withdrawn_rts, link));)
    free(first);
}

/* ---- Receiving ---- */

void rendezvous_accept(struct message *receive) {
  free(receive->unexpected);
  receive->unexpected = NULL;
  receive->cts_mode = receive->request.staging ? CTS_NO_ZERO_COPY : CTS_ALL;
  message_move(receive, RECEIVE_CTS, &receive->peer->outgoing);
}

struct message *rendezvous_on_rts(struct p2p_peer *peer, const struct p2p_header *header,
                                  size_t bytes) {
  peer->last_rts_seen = header->id;
  if (was_withdrawn(peer, header->id))
    return NULL;
  struct message *receive = message_find_receive(peer, header);
  if (!message_is_ready(receive)) {
    message_keep(receive, peer, header, "", 0);
    peer->must_decline |= !receive && peer->p2p->task.shared->finalized;
    return NULL;
  }
  rendezvous_accept(receive);
  if (receive->request.staging || !bytes || bytes > receive->bytes)
    return NULL;
  receive->cts_mode = CTS_REMAINDER;
  return receive;
}

bool rendezvous_copy_chunk(struct message *receive, struct channel *channel, size_t bytes,
                           struct outgoing_frame *next) {
  struct p2p_peer *peer = receive->peer;
  if (receive->request.staging) {
    const void *payload = channel_recv_view(channel);
    peer->awaits_device =
        payload && !staging_store(&receive->request, receive->bytes_done, payload, bytes);
    return payload && !peer->awaits_device;
  }
  peer->filling = receive;
  if (!channel_recv(channel, rest_of(receive),
                    output_bypasses_cache(&channel->table->links.local, receive->bytes), next))
    return false;
  peer->filling = NULL;
  return true;
}

void rendezvous_count_chunk(struct message *receive, size_t bytes) {
  receive->request.stalled_since = 0;
  receive->bytes_done += bytes;
  /* Data that came with the RTS may be complete before the CTS, which the sender still needs, has
   * been sent. The receive then finishes when it has. */
  if (receive->bytes_done < receive->bytes || receive->state == RECEIVE_CTS)
    return;
  if (receive->request.staging)
    message_move(receive, RECEIVE_COPYING_TO_DEVICE, &receive->peer->p2p->local);
  else if (receive->cts_mode == CTS_REMAINDER && receive->send.zero_copy_id)
    list_move(&receive->peer->zero_copy, &receive->link); /* the CTS may not have left yet */
  else
    message_finish(receive, false);
}
