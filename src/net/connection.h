/* Carries packets, in order, between two processes, without ever blocking.
 *
 * Two processes have at most one connection of each kind, which all their communicators share.
 * net/process.h makes those, the transports use them, and they belong to the library lock. The
 * bootstrap's connections belong to the thread of their event loop.
 *
 * Flows. A connection has one flow for both directions, and each side may add extra flows for its
 * own sending. The packets keep one order: each long frame names the flow of the next packet, and
 * the receiver reads only that flow, while the kernel buffers the others.
 *
 * The lock. A connection with `releases_lock` encrypts, reads and writes without the library lock.
 * For that time, one thread is its writer and one its reader. Only the functions that say so
 * release the lock; the others leave the work for connections_serve, or for the next
 * library_unlock. */
#ifndef ECCL_NET_CONNECTION_H
#define ECCL_NET_CONNECTION_H

#include "base/work_item.h"
#include "net/flow.h"
#include "net/host_watch.h"
#include "net/link_monitor.h"
#include "net/peer_info.h"

enum connection_state { CONNECTION_CONNECTING, CONNECTION_OPEN, CONNECTION_CLOSED };

/* Why no more data goes to a peer or comes from it. */
enum peer_status {
  PEER_PRESENT,
  PEER_LEFT,        /* the peer announced that it was leaving */
  PEER_ENDED,       /* the peer's host reports that its listener is gone */
  PEER_UNREACHABLE, /* no connection could be made; the peer may well be alive */
  PEER_HOST_LOST,   /* the peer's host has been silent for its timeout; the peer may be alive */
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
  void (*freed)(struct connection *connection); /* only net/process.c calls it */
};

/* Checks a header before memory is allocated for its payload. False closes the connection. */
typedef bool packet_check(struct connection *connection, const struct packet *packet);

struct connection {
  struct list link; /* for whoever made the connection */
  const struct connection_owner *owner;
  packet_check *is_valid;
  enum connection_state state;
  int users; /* net/process.c frees a closed connection once it has none */
  bool releases_lock;
  struct socket_path path; /* of the first flow */
  int host_timeout_ms;
  struct host_watch host_watch;

  /* Only for the connections of net/process.h. */
  enum connection_kind kind;
  uint64_t process; /* this and the next two are from the peer's peer_info */
  struct secret key;
  struct listen_address listen_address;
  uint64_t serial;             /* from the hello that opened it */
  struct handshake *handshake; /* while this side is opening it, or an extra flow */
  bool is_reconnect;           /* it is to find out why the previous connection ended */
  bool has_fallen_behind, has_requested_flows; /* for net/striping.h */
  bool both_have_zstd;                         /* this and the next two are for the transports */
  struct shm_peer *shm;
  struct ofi_peer *ofi;

  struct flow first_flow;
  struct flow *outbound[MAX_FLOWS], *inbound[MAX_FLOWS]; /* the first of each is `first_flow` */
  int outbound_count;
  bool is_striped; /* long frames use all outbound flows */

  /* Sending. A packet's position is its number, from 1. */
  struct receive_buffer *first_queued, *last_queued; /* packets that wait for the writer */
  uint64_t packets_accepted, packets_written;
  struct work_item flush;
  atomic_bool has_writer;
  /* While there is a writer, these belong to it. */
  bool has_lost_packet; /* the last one that was written will never be complete */
  int next_outbound;
  struct flow *last_outbound;
  struct byte_queue backlog; /* the part of the last packet that its socket has not taken */
  struct link_monitor monitor;

  /* Receiving. */
  struct list wanted_link;
  int reads_wanted;
  struct flow *reading;
  struct receive_buffer *incoming; /* the packet whose payload is still arriving */
  atomic_bool has_reader;
  /* While there is a reader, these and the input of `reading` belong to it. */
  bool has_result, is_result_placed;
  struct flow_result result; /* of a read, until some thread has the lock to parse it */
};

/* Takes a connection that is all zeros. Packets that are sent before it opens are queued. */
void connection_init(struct connection *connection, struct event_loop *loop,
                     const struct connection_owner *owner, packet_check *is_valid);
/* Takes over the session, and starts to carry packets. */
void connection_open(struct connection *connection, struct session session);
/* Has a connection between hosts close with PEER_HOST_LOST after so long a silence. Of several
 * timeouts, the shortest holds; 0 means none. */
void connection_watch_host(struct connection *connection, int timeout_ms);
/* These take over the session. They return false if the flow cannot be added. */
bool connection_add_outbound(struct connection *connection, struct session session);
bool connection_add_inbound(struct connection *connection, struct session session, int index);

void connection_close(struct connection *connection, enum peer_status status);
/* Closes the connection because of an error in this process. */
void connection_fail(struct connection *connection, const struct error *error);
/* As connection_fail, with an error that is made of `action` and errno. */
void connection_fail_with_errno(struct connection *connection, const char *action);

/* ---- Sending ---- */

/* Sends the packet, or queues a copy. Returns its position. A closed connection drops it. */
uint64_t connection_send(struct connection *connection, const struct packet *packet,
                         const void *payload);
/* The same, but it may release the lock, and so needs no copy while the socket has room. */
uint64_t connection_write(struct connection *connection, const struct packet *packet,
                          const void *payload);
/* Whether the sockets have taken all packets up to that position. */
bool connection_has_sent(const struct connection *connection, uint64_t position);

static inline bool connection_has_unsent(const struct connection *connection) {
  return !connection_has_sent(connection, connection->packets_accepted);
}

/* Whether a packet would have to wait for the connection to open or for room in a socket. */
bool connection_is_backed_up(const struct connection *connection);
/* Writes a packet without payload, together with a descriptor. False means: try again later. */
bool connection_pass_descriptor(struct connection *connection, const struct packet *packet,
                                int descriptor);

/* ---- Receiving ---- */

/* Has the next connections_serve read the connection, and write what waits. */
void connection_want(struct connection *connection);
/* Does so for all connections that are wanted or that the event loop has found ready. May release
 * the lock. Returns whether any bytes moved. */
bool connections_serve(void);
/* Reads once, with the lock held, and returns whether anything arrived. */
bool connection_receive(struct connection *connection);
/* Clears the buffer's `destination`, and returns once nothing writes there any more. */
void connection_withdraw_destination(struct connection *connection, struct receive_buffer *buffer);

/* From now on the connection does its work at once, with the lock held. */
void connection_keep_lock(struct connection *connection);

#endif
