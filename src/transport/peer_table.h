/* A mailbox is one rank's end of one communicator: its peers' cards, the channels to them, and who
 * of them is gone. Called with the library lock. */
#ifndef ECCL_TRANSPORT_PEER_TABLE_H
#define ECCL_TRANSPORT_PEER_TABLE_H

#include "base/nontemporal.h"
#include "net/connection.h"

/* These may be called from inside any transport operation, so they only take notes. */
struct mailbox_events {
  void (*notice)(struct mailbox *mailbox, int peer, const void *notice, size_t bytes);
  /* The peer uses the message lane. With `full`, it is waiting for this rank to read. */
  void (*messaged)(struct mailbox *mailbox, int peer, bool full);
  /* The peer's process has ended without a goodbye. */
  void (*died)(struct mailbox *mailbox, int peer);
  /* The connection to a peer that may be alive has broken, and data may have been lost. */
  void (*disconnected)(struct mailbox *mailbox, int peer);
  /* The mailbox cannot go on, for a reason in this process. */
  void (*broken)(struct mailbox *mailbox, const struct error *error);
};

struct peer {
  struct channel *channels[LANES];
  struct link *link;
  enum absence absence;
  int64_t absent_since;
  uint64_t successor; /* of the mailbox that the peer has left */
};

struct mailbox {
  struct list link;
  const struct mailbox_events *events;
  struct transport_choice choice;
  struct card card;
  struct list registrations; /* see transport/registration.h */
  bool may_span_hosts;       /* until it is bound, any peer could be on another host */
  /* Set by the user: names the communicator in which this rank has gone on from this one; or 0.
   * Peers learn it when the mailbox is closed. */
  uint64_t successor;
  /* Set by the user, while peers may not have their mailboxes and would answer that they have left.
   * Notices are then kept until mailbox_release_notices. */
  bool holds_notices;
  struct list held_notices;
  /* From mailbox_bind on. */
  int rank, size;
  struct card *cards;
  struct peer *peers;
  bool has_spinning_peers; /* all are other processes, and a look at their channels is no system
                              call */
  struct outbox *collective_outbox; /* shared by the lane's shared-memory channels */
};

/* Gives the mailbox its card. The poller must be open. Without `may_span_hosts`, its peers must be
 * on this host or be peers of another mailbox. */
ecclResult_t mailbox_open(struct mailbox *mailbox, const struct mailbox_events *events,
                          const struct settings *settings, bool may_span_hosts,
                          struct error *error);
/* Copies the cards. Packets that come before this are dropped. */
ecclResult_t mailbox_bind(struct mailbox *mailbox, int rank, int size, const struct card *cards,
                          struct error *error);
void mailbox_close(struct mailbox *mailbox);

const struct transport *mailbox_transport(const struct mailbox *mailbox, int peer);
/* Equal for ranks that share memory. */
uint64_t mailbox_host_of(const struct mailbox *mailbox, int rank);
/* Ranks for each core, on the machine of that rank. */
double mailbox_crowding(const struct mailbox *mailbox, int rank);

/* The present link to the peer, which may be new and is not dialed. NULL after a `broken` event. */
struct link *mailbox_link_to(struct mailbox *mailbox, int peer);
/* Opens the link to a peer, so that its death will be noticed. NULL after a `broken` event. */
struct link *mailbox_connect(struct mailbox *mailbox, int peer);
/* Of the link that this has opened. */
bool mailbox_is_dialing(const struct mailbox *mailbox, int peer);
struct channel *mailbox_open_channel(struct mailbox *mailbox, int peer, enum lane lane);

/* NULL after a `broken` event. */
static inline struct channel *mailbox_channel(struct mailbox *mailbox, int peer, enum lane lane) {
  struct channel *channel = mailbox->peers[peer].channels[lane];
  return channel ? channel : mailbox_open_channel(mailbox, peer, lane);
}

/* The transport's send, except that nothing begins towards a peer that is gone. */
static inline bool channel_send(struct channel *channel, struct parcel *parcel) {
  parcel->waits_for = channel->peer;
  if (channel->mailbox->peers[channel->peer].absence && !parcel->mark)
    return false;
  return channel->transport->send(channel, parcel);
}

/* The transport's copy_out. A network writes the payload itself, and so cannot bypass the cache. */
static inline bool channel_copy_out(struct channel *channel, void *to, size_t bytes,
                                    bool bypasses_cache) {
  if (!bypasses_cache || channel->transport->is_network)
    return channel->transport->copy_out(channel, to);
  const void *payload = channel->transport->borrow(channel);
  if (payload && payload != to)
    bypass_copy(to, payload, bytes);
  return payload != NULL;
}

/* A packet addressed to the other end of the channel. */
struct packet channel_packet(const struct channel *channel, enum packet_kind kind);
/* Reports a failed system call as a `broken` event. */
void channel_break(const struct channel *channel, const char *action);
/* Reports a peer that breaks the protocol, likewise. */
void channel_reject(const struct channel *channel);

/* Notices are short messages that bypass the channels and their windows. They also go to a peer
 * whose connection has broken, over a new one; those that were on the old one are lost. */
void mailbox_notify(struct mailbox *mailbox, int peer, const void *notice, size_t bytes);
void mailbox_release_notices(struct mailbox *mailbox);
/* Whether a notice would queue behind others, as it does for a peer that is stopped. */
bool mailbox_is_backed_up(const struct mailbox *mailbox, int peer);
/* Whether a link to the peer exists, made by any communicator. */
bool mailbox_is_linked(const struct mailbox *mailbox, int peer);

#endif
