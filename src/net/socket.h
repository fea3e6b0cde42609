/* Thin wrappers round the system calls for stream sockets. Used by net/ and bootstrap/, from any
 * thread; it has no state.
 *
 * All sockets are non-blocking and are closed in a forked child (see descriptor_own). A function
 * that returns a descriptor returns -1 and sets errno when it fails. */
#ifndef ECCL_NET_SOCKET_H
#define ECCL_NET_SOCKET_H

#include "base/settings.h"
#include "topology/address.h"

/* Listens on a free port of the range, on every address or on loopback alone. */
ecclResult_t socket_listen_tcp(bool loopback_only, struct port_range range, int *listen_socket,
                               uint16_t *port, struct error *error);
/* Listens with SO_REUSEPORT. The kernel spreads connections over this user's sockets on the port.
 */
int socket_listen_shared(bool loopback_only, uint16_t port);
/* Opens a second socket on the port of `listen_socket`, so that the first can be closed without a
 * moment in which connections are refused. */
int socket_listen_again(int listen_socket, bool loopback_only, uint16_t port);
/* Unix sockets have abstract names, so that they leave no file behind. */
int socket_listen_unix(uint64_t name);
int socket_accept(int listen_socket);

/* The connection is established once the socket is writable and socket_connected is true. */
int socket_connect_tcp(const struct address *address, uint16_t port);
/* Fails with EAGAIN while the listener's queue is full. */
int socket_connect_unix(uint64_t name);
/* Sets errno when it returns false. */
bool socket_connected(int descriptor);
/* After ECONNREFUSED: whether the refusal came from a firewall, not from the peer's host. Keeps
 * errno. */
bool socket_was_rejected_by_icmp(int descriptor);
/* Keeps a transient ICMP error from ending an established connection. */
void socket_ignore_icmp(int descriptor);
/* Returns false unless the socket is a connected TCP socket. */
bool socket_peer_address(int descriptor, struct address *address);

/* These two carry the hello and its reply. All later bytes go through net/connection.c. */

/* A new socket takes so short a message whole or not at all. Sets errno when it returns false. */
bool socket_send_short(int descriptor, const void *message, size_t bytes);
/* Reads more of a message, never past its end, and adds to `*received`. Returns false and sets
 * errno if the connection has ended. */
bool socket_receive_short(int descriptor, void *message, size_t bytes, size_t *received);

/* Whether errno says that the call only has to be made again later. */
bool socket_would_block(void);
/* Whether errno says that this process has run out of descriptors or memory. */
bool socket_lacks_resources(void);

#endif
