/* Carries packets over a connected socket, without ever blocking. After the hello, this is the only
 * place where bytes enter or leave a socket.
 *
 * Two processes have at most one connection of each kind, which all their communicators share.
 * net/process.h makes those, the transports use them, and they belong to the library lock, which
 * nothing here releases. The bootstrap's connections belong to the thread of their event loop. */
#ifndef ECCL_NET_CONNECTION_H
#define ECCL_NET_CONNECTION_H

#include "net/event_loop.h"
#include "net/packet.h"
#include "net/peer_info.h"

#define CONNECTION_READ_AHEAD_BYTES (8 * KIB)

enum connection_state { CONNECTION_CONNECTING, CONNECTION_OPEN, CONNECTION_CLOSED };

/* Why no more data goes to a peer or comes from it. */
enum peer_status {
  PEER_PRESENT,
  PEER_LEFT,        /* the peer announced that it was leaving */
  PEER_ENDED,       /* the peer's host reports that its listener is gone */
  PEER_UNREACHABLE, /* no connection could be made; the peer may well be alive */
  PEER_LOST,        /* the connection ended unannounced, and the cause is not yet known */
  PEER_BROKEN,      /* the connection ended unannounced, and the peer was not found to have ended */
  PEER_DROPPED,     /* this process lacked the resources for the connection */
};

/* Whether the peer will never again take part in the communicator. */
static inline bool peer_status_is_final(enum peer_status status) {
  return status == PEER_LEFT || status == PEER_ENDED;
}

struct connection;

/* Callbacks, which may come from inside any function below. They must not free the connection. */
struct connection_owner {
  void (*opened)(struct connection *connection); /* may be NULL */
  /* Takes over the buffer. */
  void (*arrived)(struct connection *connection, struct receive_buffer *buffer);
  void (*closed)(struct connection *connection, enum peer_status status);
  /* This process has run out of a resource. `connection` is NULL if all of them are affected. */
  void (*broken)(const struct connection *connection, const struct error *error);
};

/* Checks a header before memory is allocated for its payload. False closes the connection. */
typedef bool packet_check(struct connection *connection, const struct packet *packet);

struct connection {
  struct list link; /* for whoever made the connection */
  const struct connection_owner *owner;
  packet_check *is_valid;
  enum connection_state state;
  struct watcher watcher;
  int send_socket; /* the watcher's socket, except in a process's connection to itself */

  /* Only for the connections of net/process.h. */
  enum connection_kind kind;
  int users;        /* a closed connection is freed once it has none */
  uint64_t process; /* this and the next two are from the peer's peer_info */
  struct secret key;
  struct listen_address listen_address;
  struct handshake *handshake; /* while this side is connecting */
  struct address peer_address; /* of an open TCP connection; otherwise zeros */

  /* Bytes that the socket has not yet taken: backlog[backlog_start..backlog_end). */
  char *backlog;
  size_t backlog_start, backlog_end, backlog_capacity;
  uint64_t bytes_written; /* starts at 1, so that no position is 0 */

  struct receive_buffer *incoming; /* the packet whose payload is still arriving */
  int descriptors[2];              /* received ahead of the last bytes of their packets */
  int descriptor_count;
  size_t bytes_ahead; /* in read_ahead */
  char read_ahead[CONNECTION_READ_AHEAD_BYTES];
};

/* Takes a connection that is all zeros. Packets that are sent before it opens are queued. */
void connection_init(struct connection *connection, struct event_loop *loop,
                     const struct connection_owner *owner, packet_check *is_valid);
/* Starts to carry packets over `watcher.socket`, which the caller has set. */
void connection_open(struct connection *connection);
void connection_close(struct connection *connection, enum peer_status status);
/* Closes the connection because of an error in this process. */
void connection_fail(struct connection *connection, const struct error *error);
/* As connection_fail, with an error that is made of `action` and errno. */
void connection_fail_with_errno(struct connection *connection, const char *action);

/* Writes the packet, and queues a copy of whatever the socket does not take. Returns the position
 * of the packet's end, for connection_has_sent. A closed connection drops the packet. */
uint64_t connection_send(struct connection *connection, const struct packet *packet,
                         const void *payload);
/* Flushes, and returns whether the socket has taken everything up to that position. */
bool connection_has_sent(struct connection *connection, uint64_t position);
/* Writes as much of the queue as the socket takes. Returns whether the connection is open and has
 * nothing left to write. */
bool connection_flush(struct connection *connection);
/* Writes a packet without payload, together with a descriptor. False means: try again later. */
bool connection_pass_descriptor(struct connection *connection, const struct packet *packet,
                                int descriptor);

/* Reads from the socket once, and returns whether anything arrived. If `destination` is not NULL,
 * the rest of the payload of `incoming` goes there, at its offset in the payload. */
bool connection_receive(struct connection *connection, void *destination);

#endif
