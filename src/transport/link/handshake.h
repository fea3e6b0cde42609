/* How a connection becomes a link. The dialing side greets with the key from the other's card, and
 * is welcomed. If both sides dial at once, the connection of the lower node is kept. */
#ifndef ECCL_TRANSPORT_LINK_HANDSHAKE_H
#define ECCL_TRANSPORT_LINK_HANDSHAKE_H

#include "transport/link/link.h"

struct identity {
  uint64_t node;
  struct secret key;
  uint64_t network;
};

void handshake_dial(struct link *link, const struct identity *self);
/* Goes on with a link whose socket is ready. True when a stranger has proved itself: `link->node`
 * then names it, and handshake_answer must follow. */
bool handshake_advance(struct link *link, const struct identity *self);
/* `existing` is the link that this process already has to the stranger's, or NULL. */
void handshake_answer(struct link *stranger, struct link *existing, const struct identity *self);

#endif
