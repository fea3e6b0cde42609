/* Sending and receiving frames on a channel: all that plans, point-to-point messages and the
 * mismatch check use of a transport. transport/transport.h states each operation's contract, with
 * the rules of ordering and of buffer ownership. Called with the library lock. */
#ifndef ECCL_TRANSPORT_CHANNEL_H
#define ECCL_TRANSPORT_CHANNEL_H

#include "transport/peer_table.h"

/* ---- Send requests ---- */

/* Makes the transports forget the request's payload. */
static inline void send_request_reset(struct send_request *send) {
  send->state = (struct send_state){0};
}

/* Whether the frame of an unfinished send will arrive even if the request is abandoned. */
static inline bool send_request_has_begun(const struct send_request *send) {
  return send->state.has_begun;
}

/* The buffer that channel_recv or channel_prepare_reply has given to the request, or NULL. */
static inline void *send_request_buffer(const struct send_request *send) {
  return send->state.buffer;
}

/* ---- Operations ---- */

/* No send begins towards a peer that is gone. */
static inline bool channel_send(struct channel *channel, struct send_request *send) {
  send->waits_for = channel->peer;
  if (channel->table->peers[channel->peer].status && !send_request_has_begun(send))
    return false;
  return channel->transport->send(channel, send);
}

static inline bool channel_peek(struct channel *channel, struct frame *frame) {
  return channel->transport->peek(channel, frame);
}

static inline const void *channel_recv_view(struct channel *channel) {
  return channel->transport->recv_view(channel, NULL);
}

/* Call it after channel_recv_view has succeeded. Returns a buffer to which the caller must write
 * the reply's payload, which saves the send its copy; or NULL. */
static inline void *channel_prepare_reply(struct channel *channel, struct send_request *reply) {
  channel->transport->recv_view(channel, reply);
  return send_request_buffer(reply);
}

static inline bool channel_recv(struct channel *channel, void *to, bool is_nontemporal,
                                struct send_request *next) {
  return channel->transport->recv(channel, to, is_nontemporal, next);
}

static inline bool channel_consume(struct channel *channel) {
  return channel->transport->consume(channel);
}

static inline bool channel_zero_copy_done(struct channel *channel, uint64_t id) {
  return channel->transport->zero_copy_done(channel, id);
}

static inline void channel_revoke(struct channel *channel, uint64_t id) {
  if (channel->transport->revoke)
    channel->transport->revoke(channel, id);
}

/* ---- Capabilities; see struct transport ---- */

static inline bool channel_has_cheap_frames(const struct channel *channel) {
  return channel->transport->has_cheap_frames;
}

static inline bool channel_fuses_recv_send(const struct channel *channel) {
  return channel->transport->link.fuses_recv_send;
}

static inline size_t channel_p2p_zero_copy_bytes(const struct channel *channel) {
  return channel->transport->p2p_zero_copy_bytes;
}

/* ---- Errors and wake-ups ---- */

/* Fails the communicator after a failed system call, with "ACTION rank N" and the text of errno. */
void channel_break(const struct channel *channel, const char *action);
/* Fails the communicator because the peer has broken the protocol. */
void channel_reject(const struct channel *channel);

/* The progress engine sets this for its last pass before it sleeps. While it is set, a channel that
 * cannot move asks its peer to wake this process when it can. */
extern bool transport_wants_wake;

/* ---- For the transports ---- */

/* A packet that is addressed to the other end of the channel. */
struct packet channel_packet(const struct channel *channel, enum packet_kind kind);
/* The PACKET_FRAME that carries a frame there. */
struct packet channel_frame_packet(const struct channel *channel, const struct frame *frame);

#endif
