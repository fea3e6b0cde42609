/* Sending and receiving frames on a channel: all that plans, point-to-point messages and the
 * mismatch check use of a transport. transport/transport.h states each operation's contract, with
 * the rules of ordering and of buffer ownership. Called with the lock that it names. */
#ifndef ECCL_TRANSPORT_CHANNEL_H
#define ECCL_TRANSPORT_CHANNEL_H

#include "transport/peer_table.h"

/* ---- Outgoing frames ---- */

/* Makes the transports forget the frame's payload. */
static inline void outgoing_frame_reset(struct outgoing_frame *send) {
  send->state = (struct send_state){0};
}

/* Whether the frame will arrive even if its unfinished send is abandoned. */
static inline bool outgoing_frame_has_begun(const struct outgoing_frame *send) {
  return send->state.has_begun;
}

/* The buffer that channel_recv or channel_prepare_reply has given to the frame, or NULL. */
static inline void *outgoing_frame_buffer(const struct outgoing_frame *send) {
  return send->state.buffer;
}

static inline bool outgoing_frame_wants_nontemporal(const struct outgoing_frame *send) {
  return send->state.wants_nontemporal;
}

/* ---- Operations ---- */

static inline ecclResult_t channel_connect(struct channel *channel, struct error *error) {
  return channel->transport->connect ? channel->transport->connect(channel, error) : ecclSuccess;
}

/* No send begins towards a peer that is gone. */
static inline bool channel_send(struct channel *channel, struct outgoing_frame *send) {
  send->waits_for = channel->peer;
  if (channel->table->peers[channel->peer].status && !outgoing_frame_has_begun(send))
    return false;
  return channel->transport->send(channel, send);
}

static inline bool channel_peek(struct channel *channel, struct frame *frame) {
  return channel->transport->peek(channel, frame);
}

static inline void channel_prefetch(const struct channel *channel) {
  if (channel->transport->prefetch)
    channel->transport->prefetch(channel);
}

static inline const void *channel_recv_view(struct channel *channel) {
  return channel->transport->recv_view(channel, NULL);
}

/* Call it after channel_recv_view has succeeded. Returns a buffer to which the caller must write
 * the reply's payload, which saves the send its copy; or NULL. */
static inline void *channel_prepare_reply(struct channel *channel, struct outgoing_frame *reply) {
  channel->transport->recv_view(channel, reply);
  return outgoing_frame_buffer(reply);
}

static inline bool channel_recv(struct channel *channel, void *to, bool is_nontemporal,
                                struct outgoing_frame *next) {
  return channel->transport->recv(channel, to, is_nontemporal, next);
}

static inline bool channel_consume(struct channel *channel) {
  return channel->transport->consume(channel);
}

static inline bool channel_zero_copy_done(struct channel *channel, uint64_t id) {
  return channel->transport->zero_copy_done(channel, id);
}

static inline void channel_reclaim(struct channel *channel, uint64_t id) {
  channel->transport->reclaim(channel, id);
}

/* ---- Capabilities; see struct transport ---- */

static inline bool channel_has_cheap_frames(const struct channel *channel) {
  return channel->transport->has_cheap_frames;
}

static inline bool channel_combines_recv_send(const struct channel *channel) {
  return channel->transport->link.combines_recv_send;
}

static inline size_t channel_p2p_zero_copy_bytes(const struct channel *channel, const void *buffer,
                                                 size_t bytes) {
  const struct transport *transport = channel->transport;
  return transport->p2p_zero_copy_bytes ? transport->p2p_zero_copy_bytes(channel, buffer, bytes)
                                        : 0;
}

/* ---- Errors and wake-ups ---- */

/* Fails the communicator after a failed system call, with "ACTION rank N" and the text of errno. */
void channel_break(const struct channel *channel, const char *action);
/* Fails the communicator because the peer has broken the protocol. */
void channel_reject(const struct channel *channel);

/* Counts the threads in their last pass before the progress thread sleeps. While there are any, a
 * channel that cannot move asks its peer to wake this process when it can. */
extern int transport_wants_wake;

/* ---- For the transports ---- */

/* A packet that is addressed to the other end of the channel. */
struct packet channel_packet(const struct channel *channel, enum packet_kind kind);
/* The PACKET_FRAME that carries a frame there. */
struct packet channel_frame_packet(const struct channel *channel, const struct frame *frame);

#endif
