/* Finds the sends and receives that can no longer be matched, because their peer has ended, has
 * failed or is finalized. Such a message is "stranded". It fails once the program queries it or
 * waits for it, and not before: it would take the other requests of its context with it.
 *
 * A finalized rank has posted all its sends and receives. So it answers each RTS that has no
 * receive with a P2P_DECLINE, and follows its last announcement with a P2P_FINAL.
 *
 * p2p/peer.c and p2p/p2p.c call it with the communicator's lock. */
#ifndef ECCL_P2P_UNMATCHED_H
#define ECCL_P2P_UNMATCHED_H

#include "p2p/message.h"

/* ---- On a finalized rank ---- */

/* Sends as many of those frames as the channel takes. The channel from the peer must be empty. */
void unmatched_send_declines(struct p2p_peer *peer, struct channel *channel);

/* ---- On its peers ---- */

/* Takes a P2P_DECLINE or a P2P_FINAL. */
void unmatched_on_frame(struct p2p_peer *peer, const struct p2p_header *header);

static inline bool unmatched_may_exist(const struct p2p_peer *peer) {
  return comm_shared_peer_status(peer->p2p->task.shared, peer->rank) || peer->is_final ||
         peer->has_failed || peer->has_declined;
}

/* Strands or fails the messages that need more from the peer. Its channel must be empty. */
void unmatched_check_peer(struct p2p_peer *peer);

/* Call it at each tick for a receive from any source. It probes possible senders, and sets
 * `must_check_sources`. */
void unmatched_inspect_any_source(const struct request *receive, int64_t now);
/* Fails the receives from any source that nobody is left to send to. All channels must be empty. */
void unmatched_check_any_source(struct p2p *p2p);

#endif
