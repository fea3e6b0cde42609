/* Keeps each peer's absence, from what becomes of the link to it. A connection ends in the same way
 * whether it broke or its peer died, so a lost one is dialed again: a welcome or silence means that
 * it broke, and a refusal by the peer's host that the peer died. Called with the library lock. */
#ifndef ECCL_TRANSPORT_LIVENESS_H
#define ECCL_TRANSPORT_LIVENESS_H

#include "transport/peer_table.h"

void liveness_link_opened(struct mailbox *mailbox, int peer);
void liveness_link_closed(struct mailbox *mailbox, int peer, const struct link *link,
                          enum absence absence);
void liveness_peer_left(struct mailbox *mailbox, int peer, uint64_t successor);
/* For a peer whose end another rank has seen. */
void liveness_peer_ended(struct mailbox *mailbox, int peer);

#endif
