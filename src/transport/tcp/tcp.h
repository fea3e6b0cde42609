/* The TCP transport. It sends each frame as a packet on the connection that the two processes have
 * anyway, under the flow control of transport/credits.h. transport/registry.c lists it. Its state
 * is in its channels, and belongs to the library lock. */
#ifndef ECCL_TRANSPORT_TCP_TCP_H
#define ECCL_TRANSPORT_TCP_TCP_H

#include "transport/transport.h"

extern const struct transport tcp_transport;

#endif
