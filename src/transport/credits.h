/* Credit-based flow control for one channel of a network transport, and the queue of frames that
 * the channel has received. The tcp and ofi channels embed it. Its state belongs to the library
 * lock.
 *
 * Many channels share one connection, so the connection must always be read, or one channel's
 * frames would block those of another. Credits bound the memory that this takes: a sender spends
 * credits on each frame, and the receiver returns them after it has consumed the frame. */
#ifndef ECCL_TRANSPORT_CREDITS_H
#define ECCL_TRANSPORT_CREDITS_H

#include "transport/channel.h"

/* A receiver returns credits once it has this many, so that short frames cause few packets. */
#define CREDIT_BATCH (512 * KIB)

/* Starts as zeros. A frame counts as its bytes plus FRAME_OVERHEAD. */
struct credits {
  size_t in_flight; /* sent, and the credits have not come back */
  size_t held;      /* received, and the credits have not been returned */
  size_t to_return; /* the part of `held` that has been consumed */
  struct receive_buffer *first, *last;
};

/* The limit is the window that plans rely on, plus one batch that the peer may not have returned
 * yet, plus one batch that may be on its way back. */
static inline bool credits_fit(const struct channel *channel, size_t used, size_t bytes) {
  return used + bytes + FRAME_OVERHEAD <= channel->window_bytes + 2 * CREDIT_BATCH;
}

/* ---- Sending ---- */

static inline bool credits_can_send(const struct credits *credits, const struct channel *channel,
                                    size_t bytes) {
  return credits_fit(channel, credits->in_flight, bytes);
}

static inline void credits_spend(struct credits *credits, size_t bytes) {
  credits->in_flight += bytes + FRAME_OVERHEAD;
}

/* ---- Receiving ---- */

/* Whether the peer had the credits to send such a frame. */
static inline bool credits_can_receive(const struct credits *credits, const struct channel *channel,
                                       size_t bytes) {
  return credits_fit(channel, credits->held, bytes);
}

/* Takes over a packet that stands for a frame of `bytes`, and queues it. */
void credits_enqueue(struct credits *credits, struct receive_buffer *buffer, size_t bytes);
/* Takes over a PACKET_FRAME or a PACKET_CREDIT. Returns false, and changes nothing, for any other
 * packet, for a frame beyond the limit, and for credits that were never spent. */
bool credits_receive_packet(struct credits *credits, const struct channel *channel,
                            struct receive_buffer *buffer);
/* Frees the first frame, which was queued with `bytes`. Returns true if it has filled in `credit`,
 * a packet that the caller must then send. */
bool credits_consume(struct credits *credits, const struct channel *channel, size_t bytes,
                     struct packet *credit);
/* Frees the queued frames. */
void credits_close(struct credits *credits);

#endif
