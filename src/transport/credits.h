/* A network channel's frames that wait for their reader, and the credits that bound them. The wire
 * is always read, so that one channel's frames never block another's. */
#ifndef ECCL_TRANSPORT_CREDITS_H
#define ECCL_TRANSPORT_CREDITS_H

#include "transport/peer_table.h"

#define CREDIT_BATCH (512 * KIB)

/* Starts as zeros. */
struct credits {
  size_t in_flight; /* sent, and not yet credited */
  size_t held;      /* received, and not yet credited */
  size_t to_return; /* ... of which released */
  struct receive_buffer *first, *last;
};

/* The promised window, the credits that the peer may be saving up, and as much again for the time
 * that they travel. */
static inline size_t credits_window(const struct channel *channel) {
  return transport_window(channel->channel_kind == CHANNEL_COLLECTIVE ? channel->table->size : 2) +
         2 * CREDIT_BATCH;
}

/* ---- Sending ---- */

static inline bool credits_can_send(const struct credits *credits, const struct channel *channel,
                                    size_t bytes) {
  return credits->in_flight + bytes + FRAME_OVERHEAD <= credits_window(channel);
}

static inline void credits_spend(struct credits *credits, size_t bytes) {
  credits->in_flight += bytes + FRAME_OVERHEAD;
}

/* ---- Receiving ---- */

/* Whether the peer had the credits for such a frame. */
static inline bool credits_can_receive(const struct credits *credits, const struct channel *channel,
                                       size_t bytes) {
  return credits->held + bytes + FRAME_OVERHEAD <= credits_window(channel);
}

void credits_enqueue(struct credits *credits, struct receive_buffer *buffer, size_t bytes);
/* Takes over a PACKET_FRAME or a PACKET_CREDIT; false for any other, or one beyond the window. */
bool credits_receive_packet(struct credits *credits, const struct channel *channel,
                            struct receive_buffer *buffer);
/* Frees the first frame, which held `bytes`. True if `credit` is then to be sent. */
bool credits_consume(struct credits *credits, const struct channel *channel, size_t bytes,
                     struct packet *credit);
void credits_close(struct credits *credits);

#endif
