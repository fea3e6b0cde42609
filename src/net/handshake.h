/* Opens a connection between two processes, and its extra flows. The connecting side proves that it
 * has the key from the other side's peer_info. If both sides connect at once, they keep the socket
 * that the process with the lower id opened. Called by net/process.c, with the library lock. */
#ifndef ECCL_NET_HANDSHAKE_H
#define ECCL_NET_HANDSHAKE_H

#include "net/connection.h"
#include "net/hello.h"

/* This process's fields of struct peer_info. */
struct identity {
  uint64_t process;
  struct secret key;
  uint64_t network;
};

void handshake_connect(struct connection *connection, const struct identity *self);
/* For how long the peer's host has not answered that; 0 if it has, or if it is not under way. */
int64_t handshake_unanswered_time(const struct connection *connection);
/* Takes over a session on which the connection's peer has sent an authentic hello. */
void handshake_accept(struct connection *connection, struct session session,
                      const struct hello *hello, const struct identity *self);

/* Adds outbound flows to an open connection, one after another, until it has all or one fails. */
void handshake_connect_flows(struct connection *connection, const struct identity *self);
/* As handshake_accept, for a hello with HELLO_EXTRA_FLOW. */
void handshake_accept_flow(struct connection *connection, struct session session,
                           const struct hello *hello);

/* Stops connecting. A peer that reads the hello later finds a PACKET_DISCONNECT after it. */
void handshake_cancel(struct connection *connection);

#endif
