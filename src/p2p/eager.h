/* The eager protocol: a short message is sent at once, in one frame.
 *
 * If its receive is not ready, the receiver keeps a copy. Credits bound that memory: a message
 * costs its sender as many credits as it has bytes, plus an overhead, and the receiver returns them
 * when the message has been taken. A sender that is out of credits uses the rendezvous protocol.
 *
 * p2p/peer.c and p2p/p2p.c call it with the communicator's lock, during a turn of the p2p task. */
#ifndef ECCL_P2P_EAGER_H
#define ECCL_P2P_EAGER_H

#include "p2p/message.h"

/* ---- Sending ---- */

/* Builds the frame and spends its credits. Returns false if the message cannot be eager. */
bool eager_prepare(struct p2p_peer *peer, const struct p2p_args *args, struct outgoing_frame *send);
/* Takes back the credits of a prepared frame that will not be sent after all. */
void eager_abandon(struct p2p_peer *peer, const struct outgoing_frame *send);

/* The sender should then read the channel, where credits may be waiting. */
static inline bool eager_credits_are_low(const struct p2p_peer *peer) {
  return peer->credits < EAGER_CREDITS / 2;
}

/* ---- Receiving ---- */

bool eager_is_well_formed(const struct p2p_header *header, size_t bytes);
/* Takes a P2P_EAGER frame. */
void eager_on_message(struct p2p_peer *peer, const struct p2p_header *header, const void *payload,
                      size_t bytes);
/* Gives a ready receive the unexpected message that it has matched. Returns false if the receive
 * must wait for staging memory. */
bool eager_take_unexpected(struct message *receive);
/* Counts a message as taken, whether it was delivered or dropped. */
void eager_release(struct p2p_peer *peer, size_t bytes);

/* Credits are returned in batches, to save frames. */
static inline bool eager_credits_are_due(const struct p2p_peer *peer) {
  return peer->credits_to_return >= EAGER_CREDITS / 4;
}

void eager_return_credits(struct p2p_peer *peer, struct channel *channel);

/* ---- Without a request; see p2p_try ---- */

bool eager_try_send(struct p2p_peer *peer, struct channel *channel, const struct p2p_args *args);
bool eager_try_receive(struct p2p_peer *peer, struct channel *channel,
                       const struct comm_context *context, const struct p2p_args *args);

#endif
