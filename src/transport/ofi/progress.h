/* Keeps the open fabric moving: it polls libfabric, tells the event loop how long it may sleep, and
 * looks after the peers at intervals. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_PROGRESS_H
#define ECCL_TRANSPORT_OFI_PROGRESS_H

#include "net/connection.h"

void ofi_progress_start(void);
/* Also frees all peers. */
void ofi_progress_stop(void);

/* Handles completions, and posts the operations that have been waiting. */
void ofi_poll(void);

/* Tells each peer how many messages it has been sent. The peer waits for those before it reads the
 * next packet on the TCP connection, which may say that a rank has left. */
void ofi_announce_sent(void);
/* Takes a PACKET_OFI_SETUP. After such an announcement it waits, for a bounded time. */
void ofi_receive_setup(struct connection *connection, const struct receive_buffer *buffer);

#endif
