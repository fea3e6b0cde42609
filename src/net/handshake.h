/* How a connection becomes a link. The dialing side greets with the key from the other's card, and
 * is welcomed. If both sides dial at once, the connection of the lower node is kept. */
#ifndef ECCL_NET_HANDSHAKE_H
#define ECCL_NET_HANDSHAKE_H

#include "net/connection.h"
#include "net/event_loop.h"

struct identity {
  uint64_t process;
  struct secret key;
  uint64_t network;
};

void handshake_connect(struct connection *connection, const struct identity *self,
                       struct event_loop *loop);
/* Takes over a socket on which the link's peer has proved itself. */
void handshake_accept(struct connection *connection, int socket, const struct identity *self);
/* Ends the link's dial, if it has one, and says goodbye to a peer that reads the greeting later. */
void handshake_cancel(struct connection *connection);

#endif
