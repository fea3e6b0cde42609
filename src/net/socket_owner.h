/* Finds which user has the other end of a connection within this host. A connector asks before it
 * sends a proof without TLS, and a listener if nothing else keeps other users out. Any thread may
 * call it; it has no state. */
#ifndef ECCL_NET_SOCKET_OWNER_H
#define ECCL_NET_SOCKET_OWNER_H

#include <stdbool.h>

enum socket_owner {
  OWNER_SAME_USER,
  OWNER_OTHER_USER,
  OWNER_CLOSED, /* the kernel keeps no owner for an end that is closed */
  OWNER_UNKNOWN /* errno says why */
};

/* Returns false and sets errno if the kernel does not report owners, as in some sandboxes. */
bool socket_owners_are_visible(void);
/* An end that has not been accepted yet belongs to the owner of its listener. */
enum socket_owner socket_peer_owner(int connection);

#endif
