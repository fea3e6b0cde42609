/* Keeps each peer's absence, from what becomes of the link to it. A connection ends in the same way
 * whether it broke or its peer died, so a lost one is dialed again: a welcome or silence means that
 * it broke, and a refusal by the peer's host that the peer died. Called with the library lock. */
#ifndef ECCL_TRANSPORT_LIVENESS_H
#define ECCL_TRANSPORT_LIVENESS_H

#include "transport/peer_table.h"

void liveness_connection_opened(struct peer_table *table, int peer);
void liveness_connection_closed(struct peer_table *table, int peer,
                                const struct connection *connection, enum peer_status status);
void liveness_peer_left(struct peer_table *table, int peer, uint64_t successor);
/* For a peer whose end another rank has seen. */
void liveness_peer_ended(struct peer_table *table, int peer);

#endif
