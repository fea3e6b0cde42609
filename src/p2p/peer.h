/* Moves the frames between this rank and one peer: sends what the peer's messages have ready, and
 * passes each frame that arrives to the eager or the rendezvous protocol. p2p/p2p.c calls it with
 * the communicator's lock, during a turn of the p2p task. */
#ifndef ECCL_P2P_PEER_H
#define ECCL_P2P_PEER_H

#include "p2p/message.h"

/* Returns whether any frame moved. */
bool p2p_peer_advance(struct p2p_peer *peer);

/* Makes the transport let go of the buffer of a message that has failed. */
void p2p_peer_reclaim(struct message *message);

#endif
