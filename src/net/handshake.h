/* Opens a connection between two processes. The connecting side sends a hello with the key from the
 * other side's peer_info. If both sides connect at once, they keep the socket that the process with
 * the lower id opened. Called by net/process.c, with the library lock. */
#ifndef ECCL_NET_HANDSHAKE_H
#define ECCL_NET_HANDSHAKE_H

#include "net/connection.h"

/* This process's fields of struct peer_info. */
struct identity {
  uint64_t process;
  struct secret key;
  uint64_t network;
};

void handshake_connect(struct connection *connection, const struct identity *self);
/* Takes over a socket on which the connection's peer has sent a valid hello. */
void handshake_accept(struct connection *connection, int socket, const struct identity *self);
/* Stops connecting. A peer that reads the hello later finds a PACKET_DISCONNECT after it. */
void handshake_cancel(struct connection *connection);

#endif
