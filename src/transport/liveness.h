/* Keeps each peer's status up to date from what happens to its connection. transport/dispatch.c and
 * the failure detector call it, with the library lock.
 *
 * A connection ends in the same way whether the network broke it or the peer died. So this module
 * connects again after a loss. If the peer accepts, only the connection broke. If the peer's host
 * refuses, the peer has died. If nothing replies until the host's timeout, the host is lost. */
#ifndef ECCL_TRANSPORT_LIVENESS_H
#define ECCL_TRANSPORT_LIVENESS_H

#include "transport/peer_table.h"

void liveness_connection_opened(struct peer_table *table, int peer);
void liveness_connection_closed(struct peer_table *table, int peer,
                                const struct connection *connection, enum peer_status status);
void liveness_peer_left(struct peer_table *table, int peer, uint64_t successor);
/* Records a PEER_ENDED or PEER_HOST_LOST that another rank has seen and reported. */
void liveness_peer_failed(struct peer_table *table, int peer, enum peer_status status);

#endif
