/* Finds out whether the fabric joins two processes, before any frame depends on it, and notices
 * when it stops doing so. Its state belongs to the library lock.
 *
 * Over their TCP connection, which is authenticated, each process sends a hello with its fabric
 * address and a cookie. Over the fabric, each then sends a grant and writes a probe into the slot
 * that it was granted. Finally each sends its decision over TCP. They use the fabric only if both
 * accept it.
 *
 * A provider may try to connect for ever, and never say so. So while messages are not moving, a
 * process pings its peer over TCP, and gives up after a number of answers. A peer that is stopped
 * does not answer, and so is not taken for a fault of the fabric. */
#ifndef ECCL_TRANSPORT_OFI_SETUP_H
#define ECCL_TRANSPORT_OFI_SETUP_H

#include "transport/ofi/peer.h"

#define SETUP_TICK (100 * MILLISECOND)

/* Has all new peers refuse the fabric for this reason. NULL allows it again. */
void setup_refuse_all(const struct error *reason);

/* Returns the peer at the other end of the connection, and begins the set-up if it is new. Returns
 * NULL if it has failed the connection. */
struct ofi_peer *setup_find_peer(struct connection *connection);
/* Takes a PACKET_OFI_SETUP. */
void setup_receive(struct connection *connection, const struct receive_buffer *buffer);
/* Sends the probes and decisions that are due. */
void setup_advance(void);
/* Call it every SETUP_TICK. Returns whether the peer needs further ticks. */
bool setup_tick(struct ofi_peer *peer);

#endif
