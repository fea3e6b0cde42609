/* Stream sockets. All are non-blocking and owned (see descriptor_own). A function that returns a
 * descriptor returns -1 and sets errno when it fails. */
#ifndef ECCL_NET_SOCKET_H
#define ECCL_NET_SOCKET_H

#include "base/settings.h"

#include <netinet/in.h>
#include <stdint.h>

/* IPv6, or IPv4 mapped into it. */
struct address {
  uint8_t bytes[16];
};

#define ADDRESS_TEXT_SIZE INET6_ADDRSTRLEN

/* False unless it is IPv4, or IPv6 of a kind that other hosts could use. */
bool address_from_socket(const struct sockaddr *any, struct address *address);
struct address address_loopback(void);
bool address_is_loopback(const struct address *address);
const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

/* Listens on every address, or on loopback alone. */
ecclResult_t socket_listen_tcp(bool loopback_only, struct port_range range, int *listen_socket,
                               uint16_t *port, struct error *error);
/* Shares the port with this user's other shared listeners; the kernel deals callers among them. */
int socket_listen_shared(bool loopback_only, uint16_t port);
/* A second listener on the port of `listener`, which can then be closed without a moment in which
 * callers are refused. */
int socket_listen_again(int listen_socket, bool loopback_only, uint16_t port);
/* Unix sockets have abstract names, so that nothing is left behind. */
int socket_listen_unix(uint64_t name);
int socket_accept(int listen_socket);

/* The connection is made once the socket is writable and socket_connected says so. */
int socket_connect_tcp(const struct address *address, uint16_t port);
/* Fails with EAGAIN while the listener's queue is full. */
int socket_connect_unix(uint64_t name);
/* Sets errno when it is false. */
bool socket_connected(int descriptor);
/* For a TCP connection that was refused: whether a firewall did that, and not the host that was
 * called. Keeps errno. */
bool socket_was_rejected_by_icmp(int descriptor);
/* For a connection that is made, which a passing ICMP error would otherwise end. */
void socket_ignore_icmp(int descriptor);
/* False unless it is a connected TCP socket. */
bool socket_peer_address(int descriptor, struct address *address);

/* Whether a failed call only has to be made again later. */
bool socket_would_block(void);
/* Whether errno speaks of this process's resources, not of the peer or the way to it. */
bool socket_lacks_resources(void);

#endif
