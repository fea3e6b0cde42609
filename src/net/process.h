/* This process as its peers see it: an identity, listeners, and links that open on first use. It
 * exists while the process has a communicator, and is a new node each time. Called with the library
 * lock. */
#ifndef ECCL_NET_PROCESS_H
#define ECCL_NET_PROCESS_H

#include "net/connection.h"

ecclResult_t process_open(const struct connection_owner *owner, struct error *error);
/* Says goodbye to the peers, and gives what they have yet to read a moment to get there. */
void process_disconnect(void);
/* No link may have users. */
void process_close(void);

/* Listens for links of this kind, and says on `card` how to make one. A TCP listener is for this
 * host alone, unless `admits_other_hosts` is set in this call or was in an earlier one. */
ecclResult_t process_advertise(enum connection_kind kind, bool admits_other_hosts,
                               const struct settings *settings, struct peer_info *info,
                               struct error *error);
/* Moves the TCP listener back to loopback. It keeps its port. */
ecclResult_t process_listen_on_loopback(struct error *error);

/* The link to a card's process, which may still be opening; NULL if memory ran out. The caller
 * counts itself among the users, and then calls process_connect. */
struct connection *process_connection(const struct peer_info *info, enum connection_kind kind);
/* As process_connection, but only if it exists. */
struct connection *process_find_connection(uint64_t peer, enum connection_kind kind);
/* Connects a link that is not yet doing so. */
void process_connect(struct connection *connection);

/* Serves the sockets that are ready. */
void process_poll(void);

#endif
