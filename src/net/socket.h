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

/* Likewise for the sockets of status/, whose names are this prefix and `name` in hexadecimal. */
#define STATUS_SOCKET_PREFIX "eccl-status-"
int socket_listen_status(uint64_t name);
int socket_connect_status(uint64_t name);

/* The connection is established once the socket is writable and socket_connected is true. It fails
 * after 3 s without an answer. */
int socket_connect_tcp(const struct address *address, uint16_t port);
/* Fails with EAGAIN while the listener's queue is full. */
int socket_connect_unix(uint64_t name);
/* Sets errno when it returns false, to EAGAIN while the socket is still connecting. */
bool socket_connected(int descriptor);
/* After ECONNREFUSED: whether the refusal came from a firewall, not from the peer's host. Keeps
 * errno. */
bool socket_was_rejected_by_icmp(int descriptor);
/* Keeps a transient ICMP error from ending an established connection. */
void socket_ignore_icmp(int descriptor);
/* Sends a keepalive after so many idle seconds, and keeps the kernel from ever giving up. */
void socket_keep_alive(int descriptor, int seconds);

struct socket_end {
  struct address address;
  uint16_t port;
};

struct socket_path {
  bool is_tcp;   /* and connected; otherwise the ends are zeros */
  bool is_local; /* it does not leave this host */
  struct socket_end own, peer;
};

struct socket_path socket_path(int descriptor);

struct socket_statistics {
  uint32_t segments_received;
  bool awaits_answer; /* to data, or to a keepalive */
  bool has_queue;     /* of bytes that have not been sent yet */
  uint64_t bytes_acknowledged;
  uint64_t peer_limited_us;   /* the time for which the peer's window has held up the sending */
  uint64_t buffer_limited_us; /* likewise the size of the send buffer */
  uint32_t round_trip_us;     /* the shortest so far */
  uint32_t queueing_us;       /* how much longer the round trip is at present */
  uint64_t delivery_rate;     /* recently, in bytes a second */
};

/* Returns false and leaves zeros unless the socket is TCP and the kernel keeps these. */
bool socket_statistics(int descriptor, struct socket_statistics *statistics);
/* The bytes that have been written and not yet acknowledged. */
size_t socket_queued_bytes(int descriptor);

/* These three carry the handshake, the hello and its reply. Later bytes go through net/flow.c. */

/* A new socket takes so short a message whole or not at all. Sets errno when it returns false. */
bool socket_send_short(int descriptor, const void *message, size_t bytes);
/* Reads more of a message, never past its end, and adds to `*received`. Returns false and sets
 * errno if the connection has ended. */
bool socket_receive_short(int descriptor, void *message, size_t bytes, size_t *received);
/* Gets the next byte without taking it. Returns false and sets errno if there is none. */
bool socket_peek(int descriptor, unsigned char *byte);

/* Whether errno says that the call only has to be made again later. */
bool socket_would_block(void);
/* Whether errno says that this process has run out of descriptors or memory. */
bool socket_lacks_resources(void);

#endif
