/* One socket of a connection, with TLS or without. After the hello, this is the only place where
 * bytes enter or leave a socket.
 *
 * Called by net/connection.c, mostly without the library lock. One thread may read while another
 * writes; net/connection.h says which. Nothing here blocks. */
#ifndef ECCL_NET_FLOW_H
#define ECCL_NET_FLOW_H

#include "net/event_loop.h"
#include "net/packet.h"
#include "net/session.h"

#define FLOW_READ_AHEAD_BYTES (8 * KIB)

struct flow {
  struct watcher watcher;
  struct connection *connection;
  int send_socket;   /* the watcher's socket, except in a process's connection to itself */
  struct tls *tls;   /* or NULL */
  bool cannot_write; /* the socket has reported an error */

  /* What has been read and not yet parsed. */
  int descriptors[2]; /* received ahead of the last bytes of their packets */
  int descriptor_count;
  size_t ahead_start, ahead_end;
  char read_ahead[FLOW_READ_AHEAD_BYTES];
};

/* Takes over the session. The flow's watcher is initialised, and its `send_socket` is -1 or set. */
void flow_open(struct flow *flow, struct session session);
void flow_close(struct flow *flow);

/* Writes a packet, and appends to `backlog`, which is empty, whatever the socket does not take.
 * Sets errno if it fails. An error of the socket is no failure here. Its reader sees the flow end
 * too, and this side closes the connection only after it has delivered all that the peer had sent.
 */
bool flow_write(struct flow *flow, const struct packet *packet, const void *payload,
                struct byte_queue *backlog);
/* Writes what the socket takes, and returns whether that was anything. */
bool flow_flush(struct flow *flow, struct byte_queue *backlog);
/* Writes a packet without payload, together with a descriptor. False means: try again later. */
bool flow_pass_descriptor(struct flow *flow, const struct packet *packet, int descriptor);

struct flow_result {
  size_t filled; /* of `payload` */
  int failure;   /* 0, or an errno: EAGAIN if nothing has come, EMFILE if a descriptor was lost */
};

/* Reads the `missing` bytes of a payload, if there are any, and then ahead. */
struct flow_result flow_read(struct flow *flow, void *payload, size_t missing);

/* Whether flow_read has more to report, although the socket may not be readable. */
static inline bool flow_has_input(const struct flow *flow) {
  return flow->tls && tls_has_input(flow->tls);
}

/* Returns the oldest descriptor that has arrived. There must be one. */
int flow_take_descriptor(struct flow *flow);

#endif
