/* This process as its peers see it: an identity, listeners, and links that open on first use. It
 * exists while the process has a communicator, and is a new node each time. Called with the library
 * lock. */
#ifndef ECCL_NET_PROCESS_H
#define ECCL_NET_PROCESS_H

#include "net/connection.h"

ecclResult_t node_open(const struct link_owner *owner, struct error *error);
/* Says goodbye to the peers, and gives what they have yet to read a moment to get there. */
void node_say_goodbye(void);
/* No link may have users. */
void node_close(void);

/* Listens for links of this kind, and says on `card` how to make one. A TCP listener is for this
 * host alone, unless `admits_other_hosts` is set in this call or was in an earlier one. */
ecclResult_t node_advertise(enum link_kind kind, bool admits_other_hosts,
                            const struct settings *settings, struct card *card,
                            struct error *error);
/* Moves the TCP listener back to loopback. It keeps its port. */
ecclResult_t node_confine_to_host(struct error *error);

/* The link to a card's process, which may still be opening; NULL if memory ran out. The caller
 * counts itself among the users, and then calls node_dial. */
struct link *node_link(const struct card *card, enum link_kind kind);
/* As node_link, but only if it exists. */
struct link *node_find_link(uint64_t peer, enum link_kind kind);
/* Connects a link that is not yet doing so. */
void node_dial(struct link *link);

/* Serves the sockets that are ready. */
void node_poll(void);

#endif
