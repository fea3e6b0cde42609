/* A partner is another process on the fabric: packets travel to it in order, as on a link, and
 * arrive at the link's owner. Called with the library lock, which nothing here releases.
 *
 * The two greet each other on their link, which has proved the token. A greeting has an address and
 * a ticket, and a message without a ticket is dropped unread. */
#ifndef ECCL_TRANSPORT_OFI_PEER_H
#define ECCL_TRANSPORT_OFI_PEER_H

#include "net/connection.h"
#include "transport/ofi/buffer_pool.h"

/* The longest payload. Beyond it, a read saves more than its round trips cost. */
#define OFI_EAGER_MAX_BYTES (32 * KIB)

struct cookie {
  struct secret secret;
  uint32_t index; /* in its issuer's table */
};

struct ofi_peer {
  struct connection *connection;
  struct cookie local_cookie, remote_cookie;
  bool has_hello;
  char name[FABRIC_NAME_BYTES];
  fi_addr_t addresses[ENDPOINT_KINDS];
  unsigned address_generations[ENDPOINT_KINDS]; /* the port's generation */

  struct list waiting; /* messages that the provider has not taken */
  struct list delayed_link;
  int unfinished; /* messages, waiting or taken */
  uint32_t sent, received;
  struct list out_of_order; /* messages that overtook others, in order */
  struct receive_buffer *filling;
};

/* The start of every message. A long packet continues in the messages that follow. */
struct message_header {
  struct cookie cookie;
  uint32_t sequence;
  struct packet packet;
};

/* Stays in a list of the sender's until a message has left the process for good. */
struct pending_send {
  struct list link;
  uint64_t number;
  bool completes_out_of_order; /* later ones need not wait for it */
};

ecclResult_t ofi_peers_open(struct error *error);
/* The ports must be closed. */
void ofi_peers_close(void);
/* Tries again what the provider did not take, and returns whether any of that is left. */
bool ofi_peers_retry(void);
/* Frees the partners that nobody needs, and breaks the others' links if the fabric has failed. */
void ofi_peers_clean_up(void);

/* Greets the link's process if it is new. It lasts as long as the link has other users. NULL after
 * the link has been broken. */
struct ofi_peer *ofi_peer_get(struct connection *connection);
void ofi_peer_receive_hello(struct connection *connection, const struct receive_buffer *buffer);
ecclResult_t ofi_peer_address(struct ofi_peer *peer, enum endpoint_kind endpoint,
                              fi_addr_t *address, struct error *error);

/* Whether a packet would be on its way at once. */
bool ofi_peer_can_send(const struct ofi_peer *peer);
/* Copies the packet. Unless `before` is NULL, receipts with that number go in front of it. */
void ofi_peer_send(struct ofi_peer *peer, const struct packet *packet, const void *payload,
                   struct list *before, uint64_t number);

#endif
