#include "p2p/peer.h"

#include "p2p/eager.h"
#include "p2p/rendezvous.h"
#include "p2p/staging.h"
#include "p2p/unmatched.h"

/* Keeps a turn short, and lets the two directions alternate. */
#define FRAMES_PER_TURN 16
#define LONG_EXCHANGE_BYTES MIB

/* ---- Sending ---- */

/* A message keeps its prepared frame until the channel has taken it. */
static struct outgoing_frame *next_frame_of(struct message *message,
                                            const struct channel *channel) {
  if (!message->is_prepared) {
    bool may_be_eager = message->state == SEND_ANNOUNCING && message->request.started;
    if (!may_be_eager || !eager_prepare(message->peer, &message->request.args, &message->send))
      rendezvous_prepare(message, channel);
    message->is_prepared = true;
  }
  return &message->send;
}

/* The peer is done with the message's last frame. A message with more to send goes to the back of
 * the queue, so that messages take turns. */
static void finish_or_requeue(struct message *message) {
  if (message->bytes_done == message->bytes)
    message_finish(message, false);
  else
    list_move(&message->peer->outgoing, &message->link);
}

static bool send_next(struct p2p_peer *peer, struct channel *channel) {
  struct message *message = message_first(&peer->outgoing);
  if (!message || message_has_failed(message))
    return false;
  struct request *request = &message->request;
  struct outgoing_frame *send = next_frame_of(message, channel);
  enum p2p_kind kind = p2p_header_of(&send->frame).kind;
  bool has_data = kind == P2P_EAGER || kind == P2P_DATA;
  bool is_staged = request->staging && send->frame.bytes;
  if (is_staged && !(send->payload = staging_fetch(request, message->bytes_done)))
    return false;
  /* An RTS or a CTS is as good as sent once it has begun to leave. */
  bool had_begun = outgoing_frame_has_begun(send);
  if (!channel_send(channel, send) && (has_data || !outgoing_frame_has_begun(send))) {
    peer->has_begun_frame |= !had_begun && outgoing_frame_has_begun(send);
    return false;
  }

  message->is_prepared = false;
  message->bytes_done += has_data ? send->frame.bytes : 0;
  request->stalled_since = 0;
  bool is_complete = message->bytes_done == message->bytes;
  if (kind == P2P_RTS) {
    message_move(message, SEND_AWAITING_CTS, &peer->awaiting_cts);
    rendezvous_send_ahead(message, channel);
  } else if (kind == P2P_CTS && !(message->bytes && is_complete)) {
    message_move(message, RECEIVE_DATA, &peer->receiving);
  } else if (send->zero_copy_id) {
    list_move(&peer->zero_copy, &message->link);
  } else if (!is_staged || !staging_keeps_turn(request, message->bytes_done) || is_complete) {
    finish_or_requeue(message);
  }
  return true;
}

/* While a message also arrives, frames are sent one for each frame received. The exchange then
 * keeps to a few buffers, which stay in the cache. */
static int frames_to_send(const struct p2p_peer *peer, struct channel *channel) {
  const struct message *receive = message_first(&peer->receiving);
  if (!receive || (!channel_combines_recv_send(channel) && receive->bytes <= LONG_EXCHANGE_BYTES))
    return FRAMES_PER_TURN;
  /* Receiving a chunk that has already come will most likely send the next one too. */
  return peer->has_combined && channel_peek(channel, &(struct frame){0}) ? 0 : 1;
}

static int send_some(struct p2p_peer *peer, struct channel *channel) {
  int frames = 0;
  while (frames < frames_to_send(peer, channel) && send_next(peer, channel))
    frames++;
  return frames;
}

/* Returns how many zero-copy frames the peer has finished reading. */
static int reap_zero_copy(struct p2p_peer *peer, struct channel *channel) {
  int frames = 0;
  for (struct message *message;
       (message = message_first(&peer->zero_copy)) &&
       (!message->send.zero_copy_id || channel_zero_copy_done(channel, message->send.zero_copy_id));
       frames++) {
    message->send.zero_copy_id = 0;
    message->request.stalled_since = 0;
    finish_or_requeue(message);
  }
  return frames;
}

/* ---- Receiving ---- */

/* In an exchange, the transport may copy the next chunk to leave in the same pass as the chunk that
 * has come. Returns the frame of that next chunk, or NULL. */
static struct outgoing_frame *frame_to_combine(struct p2p_peer *peer,
                                               const struct channel *channel) {
  struct message *message = message_first(&peer->outgoing);
  if (!channel_combines_recv_send(channel) || !message || message->state != SEND_DATA ||
      message->request.staging || message_has_failed(message))
    return NULL;
  return next_frame_of(message, channel);
}

static bool receive_chunk(struct message *receive, struct channel *channel, size_t bytes) {
  struct p2p_peer *peer = receive->peer;
  struct outgoing_frame *next = receive->request.staging ? NULL : frame_to_combine(peer, channel);
  if (!rendezvous_copy_chunk(receive, channel, bytes, next))
    return false;
  channel_consume(channel);
  peer->has_combined = next && outgoing_frame_buffer(next);
  if (peer->has_combined && !send_next(peer, channel))
    outgoing_frame_reset(next);
  rendezvous_count_chunk(receive, bytes);
  return true;
}

/* For the kinds of frame that need no receive. Returns false while the frame is incomplete. */
static bool take_whole_frame(struct p2p_peer *peer, struct channel *channel,
                             const struct p2p_header *header, size_t bytes) {
  const void *payload = channel_recv_view(channel);
  if (!payload)
    return false;
  if (header->kind == P2P_EAGER)
    eager_on_message(peer, header, payload, bytes);
  else if (header->kind == P2P_CTS)
    rendezvous_on_cts(peer, header);
  else if (header->kind == P2P_CREDIT)
    peer->credits += header->count;
  else
    unmatched_on_frame(peer, header);
  return true;
}

static bool is_well_formed(const struct p2p_header *header, size_t bytes,
                           const struct message *receive) {
  if (header->kind == P2P_EAGER)
    return eager_is_well_formed(header, bytes);
  return receive ? bytes <= receive->bytes - receive->bytes_done : header->kind < P2P_KINDS;
}

static bool receive_next(struct p2p_peer *peer, struct channel *channel) {
  struct frame frame;
  peer->awaits_device = false;
  if (!channel_peek(channel, &frame))
    return false;
  struct p2p_header header = p2p_header_of(&frame);
  /* An answer often follows at once. If the send that it answers ends first, the program can post
   * the receive before the answer is read, which saves a copy. */
  if (frame.bytes && channel_has_cheap_frames(channel) && reap_zero_copy(peer, channel))
    return true;
  bool is_chunk = header.kind == P2P_DATA || header.kind == P2P_AHEAD;
  struct message *receive = is_chunk ? rendezvous_find_receive(peer, &header) : peer->filling;
  if (!is_well_formed(&header, frame.bytes, receive)) {
    channel_reject(channel);
    return false;
  }
  if (!receive && header.kind == P2P_RTS) {
    receive = rendezvous_on_rts(peer, &header, frame.bytes);
    /* The CTS goes first, so that the sender copies its next chunk during the copy of this one. */
    if (receive && receive == message_first(&peer->outgoing) && channel_has_cheap_frames(channel))
      send_next(peer, channel);
  }
  peer->has_combined = false;
  if (receive)
    return receive_chunk(receive, channel, frame.bytes);
  /* Data without a receive is dropped unread. It came with an RTS whose receive is not ready, or
   * is the rest of a message that has failed on this rank. */
  bool is_dropped = is_chunk || header.kind == P2P_RTS;
  if (!is_dropped && !take_whole_frame(peer, channel, &header, frame.bytes))
    return false;
  channel_consume(channel);
  return true;
}

static bool should_read(const struct p2p_peer *peer) {
  return peer->active_requests || peer->must_drain || peer->p2p->any_source;
}

static void on_channel_empty(struct p2p_peer *peer, struct channel *channel) {
  peer->must_drain = false;
  if (unmatched_may_exist(peer) && !reap_zero_copy(peer, channel))
    unmatched_check_peer(peer);
}

static int receive_some(struct p2p_peer *peer, struct channel *channel) {
  int frames = 0;
  for (; frames < FRAMES_PER_TURN && should_read(peer); frames++) {
    if (!receive_next(peer, channel)) {
      if (!peer->awaits_device)
        on_channel_empty(peer, channel);
      break;
    }
  }
  peer->p2p->has_unread_frames |= frames == FRAMES_PER_TURN;
  return frames;
}

/* ---- For p2p/p2p.c ---- */

bool p2p_peer_advance(struct p2p_peer *peer) {
  if (!should_read(peer) && list_empty(&peer->outgoing) && !eager_credits_are_due(peer) &&
      !peer->must_decline)
    return false;
  struct peer_table *table = &peer->p2p->task.shared->table;
  struct channel *channel = peer_table_channel(table, peer->rank, CHANNEL_P2P);
  if (!channel)
    return false;
  peer->has_begun_frame = false;
  /* A rank that only sends would otherwise never see the credits that come back. */
  int frames = eager_credits_are_low(peer) ? receive_some(peer, channel) : 0;
  frames += send_some(peer, channel);
  int received = receive_some(peer, channel);
  if (received)
    frames += received + send_some(peer, channel);
  frames += reap_zero_copy(peer, channel);
  eager_return_credits(peer, channel);
  if (peer->must_decline && !peer->must_drain)
    unmatched_send_declines(peer, channel);
  return frames > 0 || peer->has_begun_frame;
}

void p2p_peer_reclaim(struct message *message) {
  struct p2p_peer *peer = message->peer;
  struct channel *channel =
      *peer_table_channel_at(&peer->p2p->task.shared->table, peer->rank, CHANNEL_P2P);
  if (message->is_prepared && p2p_header_of(&message->send.frame).kind == P2P_EAGER)
    eager_abandon(peer, &message->send);
  if (message->send.zero_copy_id)
    channel_reclaim(channel, message->send.zero_copy_id);
  if (peer->filling == message) {
    peer->filling = NULL;
    channel_consume(channel);
  }
}
