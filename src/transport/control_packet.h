/* Control packets: short messages between ranks that bypass the channels and their windows, so they
 * get through when data does not. Failure handling and the shrink agreement send them, and they
 * arrive as the `control` event of the peer's table.
 *
 * This module also tells peers that a table has closed. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_CONTROL_PACKET_H
#define ECCL_TRANSPORT_CONTROL_PACKET_H

#include "transport/peer_table.h"

/* If the connection to the peer has broken, the message goes over a new one. Messages that were on
 * the old connection are lost. */
void control_packet_send(struct peer_table *table, int peer, const void *message, size_t bytes);

/* Keeps outgoing messages back until control_packet_release. That is needed while peers may not yet
 * have opened their tables, because such a peer would reply that it has left. */
void control_packet_hold(struct peer_table *table);
void control_packet_release(struct peer_table *table);

/* ---- For transport/dispatch.c ---- */

/* Sends PACKET_LEFT to every peer that has a connection. */
void control_packet_announce_leaving(const struct peer_table *table);
/* Announces that the table has closed, and remembers its successor for peers that ask later. */
void control_packet_close(struct peer_table *table);
/* Replies with PACKET_LEFT to a control packet for a table that does not exist. */
void control_packet_refuse(struct connection *connection, const struct packet *packet);
/* Forgets the successors, when the process's last table has closed. */
void control_packet_forget_closed(void);

#endif
