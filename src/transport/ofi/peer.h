/* Ordered delivery of packets to another process over the fabric. A packet arrives at the owner of
 * that process's TCP connection, as if it had come over the connection. The ofi channels of all
 * communicators call this. Its state belongs to the library lock, which nothing here releases.
 *
 * Anyone on the fabric can send to an endpoint. So the two processes first exchange a hello over
 * their TCP connection, which is authenticated. The hello has the sender's fabric address and a
 * secret cookie, and a message without a valid cookie is dropped unread. */
#ifndef ECCL_TRANSPORT_OFI_PEER_H
#define ECCL_TRANSPORT_OFI_PEER_H

#include "net/connection.h"
#include "transport/ofi/buffer_pool.h"

/* The longest payload of a packet. For a longer frame, an RMA read saves more than its round trips
 * cost. */
#define OFI_EAGER_MAX_BYTES (32 * KIB)

struct cookie {
  struct secret secret;
  uint32_t index; /* of the peer, in the table of the process that made the cookie */
};

struct ofi_peer {
  struct connection *connection;
  struct cookie local_cookie;  /* the peer must put it in its messages */
  struct cookie remote_cookie; /* this process must put it in its messages */
  bool has_hello;
  char name[FABRIC_NAME_BYTES];
  fi_addr_t addresses[ENDPOINT_KINDS];
  unsigned address_generations[ENDPOINT_KINDS]; /* of the endpoint that resolved each address */

  struct list waiting; /* outgoing messages that the provider has not accepted yet */
  struct list delayed_link;
  int unfinished;                 /* outgoing messages that have not completed */
  uint32_t sent, received;        /* the next sequence numbers */
  struct list out_of_order;       /* received messages that wait for earlier ones, sorted */
  struct receive_buffer *filling; /* the packet that is being reassembled */
};

/* The start of every message. A long packet continues in the messages that follow. */
struct message_header {
  struct cookie cookie;
  uint32_t sequence;
  struct packet packet;
};

/* Stays in a channel's list until a part of a frame no longer needs this process. */
struct pending_send {
  struct list link;
  uint64_t number;
  bool completes_out_of_order; /* later frames can be done before this one */
};

ecclResult_t ofi_peers_open(struct error *error);
/* The endpoints must be closed first. */
void ofi_peers_close(void);
/* Posts the sends and receives that the provider refused earlier. Returns whether some remain. */
bool ofi_peers_retry(void);
/* Frees the peers that nobody needs. If the fabric has failed, it fails every peer's connection. */
void ofi_peers_clean_up(void);

/* Returns the peer at the other end of the connection, and sends it the hello if it is new. The
 * peer lasts as long as the connection has other users. Returns NULL if it has failed the
 * connection. */
struct ofi_peer *ofi_peer_get(struct connection *connection);
void ofi_peer_receive_hello(struct connection *connection, const struct receive_buffer *buffer);
ecclResult_t ofi_peer_address(struct ofi_peer *peer, enum endpoint_kind kind, fi_addr_t *address,
                              struct error *error);

/* Whether a packet would be posted at once. */
bool ofi_peer_can_send(const struct ofi_peer *peer);
/* Copies the packet and its payload, and sends or queues them. Unless `before` is NULL, each
 * message of the packet puts a pending_send with this `number` into a list, in front of
 * `before`. */
void ofi_peer_send(struct ofi_peer *peer, const struct packet *packet, const void *payload,
                   struct list *before, uint64_t number);

#endif
