/* This process as its peers see it: a random identity, listeners, and connections that open on
 * first use. It is open while the process has a communicator, and gets a new identity each time.
 * Called by transport/ and core/progress.c; its state belongs to the library lock. */
#ifndef ECCL_NET_PROCESS_H
#define ECCL_NET_PROCESS_H

#include "net/connection.h"

/* `process_loop` must be open. `owner` gets the callbacks of all connections. */
ecclResult_t process_open(const struct connection_owner *owner, struct error *error);
/* Sends PACKET_DISCONNECT to all peers and closes the connections. It keeps the lock while it
 * waits, for a bounded time, until the peers have received what was sent. */
void process_disconnect(void);
/* No connection may still have users. */
void process_close(void);

/* Listens for CONNECTION_UNIX or for CONNECTION_TCP, and writes to `info` how to make one. The TCP
 * listener is on loopback alone, unless `admits_other_hosts` is set in this call or was in an
 * earlier one. */
ecclResult_t process_advertise(enum connection_kind kind, bool admits_other_hosts,
                               const struct settings *settings, struct peer_info *info,
                               struct error *error);
/* Moves the TCP listener back to loopback. It keeps its port. */
ecclResult_t process_listen_on_loopback(struct error *error);

/* Finds or creates the connection to a peer's process, which may not be open yet. Returns NULL if
 * memory runs out. The caller adds itself to `users`, and then calls process_connect. */
struct connection *process_connection(const struct peer_info *info, enum connection_kind kind);
/* Returns NULL if there is no such connection. */
struct connection *process_find_connection(uint64_t peer, enum connection_kind kind);
/* Whether the kernel says that a peer on this host no longer listens: it has died, is exiting, or
 * has closed all its communicators. */
bool process_local_peer_has_ended(uint64_t peer);
/* Starts the handshake, unless it has started or the connection is open or closed. */
void process_connect(struct connection *connection);
/* Call it after writing a frame, so that a busy connection can get extra flows. */
void process_note_frame(struct connection *connection);
/* Whether the network, and not this process, limits what the connection carries, and by so much
 * that compression pays. */
bool process_link_is_slow(const struct connection *connection);

/* Dispatches `process_loop`, serves the connections, and frees the closed ones that have no users.
 * It may release the lock. */
void process_poll(void);

#endif
