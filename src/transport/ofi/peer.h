/* The other processes, as the ofi transport sees them: one ofi_peer for each TCP connection that
 * leads to a rank on the fabric. The other files of the transport share this state, which belongs
 * to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_PEER_H
#define ECCL_TRANSPORT_OFI_PEER_H

#include "net/connection.h"
#include "transport/ofi/message.h"

/* The first word in the header of PACKET_OFI_SETUP; see ofi/setup.h. */
enum setup_kind { SETUP_HELLO, SETUP_ACCEPT, SETUP_REFUSE, SETUP_PING, SETUP_PONG, SETUP_SENT };

/* Whether to use the fabric with a peer. Each side decides once, and tells the other. */
enum decision { DECISION_NONE, DECISION_FABRIC, DECISION_TCP };

struct ofi_peer {
  struct list link;
  struct connection *connection;
  struct cookie local_cookie;  /* the peer must put it in its messages */
  struct cookie remote_cookie; /* this process must put it in its messages */
  char name[FABRIC_NAME_BYTES];
  fi_addr_t addresses[ENDPOINT_KINDS];
  unsigned address_generations[ENDPOINT_KINDS]; /* of the endpoint that resolved each address */

  /* For ofi/setup.c. */
  struct list probing_link;
  bool has_hello, has_sent_probe, has_probe, awaits_pong;
  enum decision own_decision, remote_decision;
  struct error refusal; /* the reason for DECISION_TCP */
  bool has_moved;       /* a message has, since the last ping */
  int silent_pings;     /* that the peer has answered since a message last moved */

  /* For ofi/send.c. */
  struct list waiting; /* messages that the provider has not accepted yet */
  struct list delayed_link;
  int unfinished, unfinished_writes; /* messages that have not completed */
  uint32_t sent;                     /* the next sequence number */
  uint32_t announced;                /* its value in the last SETUP_SENT */
  bool has_written;                  /* since the last short message */
  struct grant grants[MAX_GRANTS];
  int grant_count;
  int ticks_since_write;

  /* For ofi/receive.c and ofi/grants.c. */
  uint32_t received;        /* the next sequence number */
  struct list out_of_order; /* messages that have come before their turn */
  struct list slots;        /* that the peer may write to */
  int slot_count, wanted_slots;

  /* For ofi/rma_read.c and ofi/rendezvous_send.c. */
  int64_t reads_refused_since; /* or 0 */
  int64_t copies_until;        /* until then, long messages to the peer are copied */
};

extern struct list ofi_peers;

/* Returns NULL if it has failed the connection. */
struct ofi_peer *ofi_peer_create(struct connection *connection);
void ofi_peer_free(struct ofi_peer *peer);
/* The peer to which this process gave the cookie; or NULL. */
struct ofi_peer *ofi_peer_find(const struct cookie *cookie);
ecclResult_t ofi_peer_address(struct ofi_peer *peer, enum endpoint_kind kind, fi_addr_t *address,
                              struct error *error);

static inline bool ofi_peer_is_closed(const struct ofi_peer *peer) {
  return peer->connection->state == CONNECTION_CLOSED;
}

static inline bool ofi_peer_is_refused(const struct ofi_peer *peer) {
  return peer->own_decision == DECISION_TCP || peer->remote_decision == DECISION_TCP;
}

static inline bool ofi_peer_is_usable(const struct ofi_peer *peer) {
  return !ofi_peer_is_closed(peer) && !ofi_peer_is_refused(peer);
}

/* What the two processes have agreed on. */
static inline enum decision ofi_peer_decision(const struct ofi_peer *peer) {
  if (!peer->own_decision || !peer->remote_decision)
    return DECISION_NONE;
  return ofi_peer_is_refused(peer) ? DECISION_TCP : DECISION_FABRIC;
}

/* Sends a PACKET_OFI_SETUP over the TCP connection. */
void ofi_peer_tell(struct ofi_peer *peer, enum setup_kind kind, const void *payload, size_t bytes);
/* The fabric does not work with this peer. Before this process has accepted the fabric, the two use
 * TCP instead. Afterwards data may have been lost, so their connection breaks. */
void ofi_peer_fail(struct ofi_peer *peer, const struct error *error);

#endif
