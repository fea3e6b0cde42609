/* A partner is another process on the fabric: packets travel to it in order, as on a link, and
 * arrive at the link's owner. Called with the library lock, which nothing here releases.
 *
 * The two greet each other on their link, which has proved the token. A greeting has an address and
 * a ticket, and a message without a ticket is dropped unread. */
#ifndef ECCL_TRANSPORT_OFI_PARTNER_H
#define ECCL_TRANSPORT_OFI_PARTNER_H

#include "net/connection.h"
#include "transport/ofi/region.h"

/* The longest payload. Beyond it, a read saves more than its round trips cost. */
#define PARTNER_MAX_BYTES (32 * KIB)

struct ticket {
  struct secret secret;
  uint32_t index; /* in its issuer's table */
};

struct partner {
  struct connection *connection;
  struct ticket issued, held;
  bool has_greeted;
  char name[FABRIC_NAME_BYTES];
  fi_addr_t addresses[PORTS];
  unsigned resolved_in[PORTS]; /* the port's generation */

  struct list waiting; /* messages that the provider has not taken */
  struct list among_delayed;
  int unfinished; /* messages, waiting or taken */
  uint32_t sent, received;
  struct list early; /* messages that overtook others, in order */
  struct receive_buffer *filling;
};

/* The start of every message. A long packet continues in the messages that follow. */
struct preamble {
  struct ticket ticket;
  uint32_t sequence;
  struct packet packet;
};

/* Stays in a list of the sender's until a message has left the process for good. */
struct receipt {
  struct list link;
  uint64_t number;
  bool is_apart; /* later ones need not wait for it */
};

ecclResult_t partners_open(struct error *error);
/* The ports must be closed. */
void partners_close(void);
/* Tries again what the provider did not take, and returns whether any of that is left. */
bool partners_retry(void);
/* Frees the partners that nobody needs, and breaks the others' links if the fabric has failed. */
void partners_tidy(void);

/* Greets the link's process if it is new. It lasts as long as the link has other users. NULL after
 * the link has been broken. */
struct partner *partner_on(struct connection *connection);
void partner_greeted(struct connection *connection, const struct receive_buffer *hello);
ecclResult_t partner_address(struct partner *partner, enum port_kind port, fi_addr_t *address,
                             struct error *error);

/* Whether a packet would be on its way at once. */
bool partner_is_clear(const struct partner *partner);
/* Copies the packet. Unless `before` is NULL, receipts with that number go in front of it. */
void partner_post(struct partner *partner, const struct packet *packet, const void *payload,
                  struct list *before, uint64_t number);

#endif
