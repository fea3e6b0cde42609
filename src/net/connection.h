/* A link is the one socket of its kind between two processes, shared by all their communicators.
 * Called with the library lock, which nothing here releases. */
#ifndef ECCL_NET_CONNECTION_H
#define ECCL_NET_CONNECTION_H

#include "base/list.h"
#include "net/event_loop.h"
#include "net/packet.h"
#include "net/peer_info.h"

#define CONNECTION_READ_AHEAD_BYTES (8 * KIB)

enum connection_state { CONNECTION_CONNECTING, CONNECTION_OPEN, CONNECTION_CLOSED };

/* Why no more data goes to a peer or comes from it. */
enum peer_status {
  PEER_PRESENT,
  PEER_LEFT,        /* it said so */
  PEER_ENDED,       /* its host says that nothing listens for it any more */
  PEER_UNREACHABLE, /* no connection could be made, and it may well be alive */
  PEER_LOST,        /* the connection ended without a goodbye, and the cause is not yet known */
  PEER_BROKEN,      /* ... and the peer has not turned out to have ended */
  PEER_DROPPED,     /* this process lacked the resources for the connection */
};

/* Whether the peer will never again take part in the communicator. */
static inline bool peer_status_is_final(enum peer_status status) {
  return status == PEER_LEFT || status == PEER_ENDED;
}

struct connection;

struct connection_owner {
  void (*opened)(struct connection *connection);
  void (*arrived)(struct connection *connection, struct receive_buffer *buffer);
  void (*closed)(struct connection *connection, enum peer_status status);
  /* This process ran out of something. `link` is NULL if that concerns all links. */
  void (*broken)(const struct connection *connection, const struct error *error);
};

struct connection {
  struct list link;
  const struct connection_owner *owner;
  struct watcher watcher;
  int send_socket; /* the watcher's, but for a process's link to itself */
  enum connection_kind kind;
  enum connection_state state;
  int users;

  uint64_t process;
  struct secret key;
  struct listen_address listen_address;
  struct handshake *handshake; /* while this side is connecting */
  struct address peer_address; /* of an open TCP link; else zeros */

  /* Bytes that the socket has not yet taken: backlog[backlog_start..backlog_end). */
  char *backlog;
  size_t backlog_start, backlog_end, backlog_capacity;
  uint64_t bytes_written; /* counts from 1 */

  struct receive_buffer *incoming;
  int descriptors[2]; /* received ahead of their packets' last bytes */
  int descriptor_count;
  size_t bytes_ahead;
  char read_ahead[CONNECTION_READ_AHEAD_BYTES];
};

/* Starts to carry packets over the watcher's socket. */
void connection_open(struct connection *connection);
void connection_close(struct connection *connection, enum peer_status status);
/* Closes the link for a fault of this process. */
void connection_fail(struct connection *connection, const struct error *error);
/* Likewise, after a system call has failed for want of resources. */
void connection_fail_with_errno(struct connection *connection, const char *action);

/* Writes the packet, and queues a copy of whatever the socket does not take. Returns a mark that
 * connection_has_sent is true of once the socket has it all. A closed link drops it. */
uint64_t connection_send(struct connection *connection, const struct packet *packet,
                         const void *payload);
bool connection_has_sent(struct connection *connection, uint64_t position);
/* Whether the link is open and has nothing queued. */
bool connection_is_idle(struct connection *connection);
/* Writes a packet without payload together with a descriptor; false if it must be tried later. */
bool connection_pass_descriptor(struct connection *connection, const struct packet *packet,
                                int descriptor);

/* Reads once, and returns whether anything came. The payload of `link->filling` goes to `place` if
 * that is not NULL. */
bool connection_receive(struct connection *connection, void *destination);

#endif
