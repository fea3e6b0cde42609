/* The process's open peer tables. Connections belong to the process and serve all its
 * communicators, so this module routes each packet and each connection event to the table that it
 * concerns. It starts the network layer for the first table, and stops it after the last table or
 * when the process exits.
 *
 * A communicator calls it as it is created and destroyed. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_DISPATCH_H
#define ECCL_TRANSPORT_DISPATCH_H

#include "transport/peer_table.h"

/* Initialises the table and this rank's record, `table->info`. The event loop must be open. Without
 * `may_span_hosts`, every peer must be on this host, or already be a peer in another table. */
ecclResult_t dispatch_open_table(struct peer_table *table, const struct peer_table_events *events,
                                 const struct settings *settings, bool may_span_hosts,
                                 struct error *error);
/* Gives the table the records of all ranks. Packets that arrive before this are dropped. */
ecclResult_t dispatch_bind_table(struct peer_table *table, int rank, int size,
                                 const struct peer_info *infos, struct error *error);
/* Of the transport that carries frames to the peer, as far as is known yet. */
const char *dispatch_transport_name(const struct peer_table *table, int peer);
/* Tells the peers that this rank has left, and frees what the table holds. */
void dispatch_close_table(struct peer_table *table);

/* Gives back the transports' memory that has not been needed since the previous call. */
void dispatch_trim(void);

#endif
