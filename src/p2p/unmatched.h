/* Sends and receives that can no longer be matched, because the peer has ended, has failed or is
 * finalized. Such a request is stranded, and fails once it is queried or waited for (see
 * fault_peer_absent).
 *
 * A finalized rank has posted all its receives and sends. So it declines each offer that has no
 * receive, and ends its announcements with a final frame. Called with the library lock. */
#ifndef ECCL_P2P_UNMATCHED_H
#define ECCL_P2P_UNMATCHED_H

#include "p2p/peer.h"

/* ---- On a finalized rank ---- */

/* Has the peer told which of its messages will never be matched here. */
void unmatched_decline(struct p2p *p2p, int peer);
/* Likewise for all peers with which there have been messages. */
void unmatched_decline_all(struct p2p *p2p);
/* Sends what it can of those frames. The lane from the peer must be empty. */
void unmatched_send_declines(struct p2p_peer *with, struct channel *channel);

/* ---- On its peers ---- */

/* The peer's parent context has failed, with an error that spares this rank's other calls. */
void unmatched_note_failed_peer(struct p2p *p2p, int peer);

static inline bool unmatched_may_exist(const struct p2p_peer *with) {
  return with->shared->table.peers[with->rank].status || with->is_final || with->has_failed ||
         with->has_declined;
}

/* Reports the requests that need more from the peer. The lane from it must be empty. */
void unmatched_check_peer(struct p2p_peer *with);
/* Called at each tick for a receive from any source. */
void unmatched_inspect_any_source(const struct request *receive, int64_t now);
/* Due after that has set `must_check_sources`. All lanes must be empty. */
void unmatched_check_any_source(struct p2p *p2p);

/* Marks a request as stranded, and takes the mark away when it ends. */
void unmatched_strand(struct request *request);
void unmatched_forget(struct request *request);
/* Whether any communicator of the process has a stranded request. */
bool unmatched_any_stranded(void);

#endif
