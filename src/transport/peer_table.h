/* A mailbox is one rank's end of one communicator: its peers' cards, the channels to them, and who
 * of them is gone. Called with the library lock. */
#ifndef ECCL_TRANSPORT_PEER_TABLE_H
#define ECCL_TRANSPORT_PEER_TABLE_H

#include "net/connection.h"
#include "transport/transport.h"

/* These may be called from inside any transport operation, so they only take notes. */
struct peer_table_events {
  void (*notice)(struct peer_table *table, int peer, const void *notice, size_t bytes);
  /* The peer uses the message lane. With `full`, it is waiting for this rank to read. */
  void (*messaged)(struct peer_table *table, int peer, bool full);
  /* The peer's process has ended without a goodbye. */
  void (*died)(struct peer_table *table, int peer);
  /* The connection to a peer that may be alive has broken, and data may have been lost. */
  void (*disconnected)(struct peer_table *table, int peer);
  /* The mailbox cannot go on, for a reason in this process. */
  void (*broken)(struct peer_table *table, const struct error *error);
};

struct peer {
  struct channel *channels[CHANNEL_KINDS];
  struct connection *connection;
  enum peer_status status;
  int64_t status_since;
  uint64_t successor; /* of the mailbox that the peer has left */
};

struct peer_table {
  struct list link;
  const struct peer_table_events *events;
  struct transport_choice choice;
  struct peer_info info;
  struct list registrations; /* see transport/registration.h */
  bool may_span_hosts;       /* until it is bound, any peer could be on another host */
  /* Set by the user: names the communicator in which this rank has gone on from this one; or 0.
   * Peers learn it when the mailbox is closed. */
  uint64_t successor;
  /* Set by the user, while peers may not have their mailboxes and would answer that they have left.
   * Notices are then kept until peer_table_release_control. */
  bool holds_control;
  struct list held_control;
  /* From peer_table_bind on. */
  int rank, size;
  struct peer_info *infos;
  struct peer *peers;
  bool has_spinning_peers; /* all are other processes, and a look at their channels is no system
                              call */
  struct shm_segment *collective_segment; /* shared by the lane's shared-memory channels */
};

/* Gives the mailbox its card. process_loop must be open. Without `may_span_hosts`, its peers must
 * be on this host or be peers of another mailbox. */
ecclResult_t peer_table_open(struct peer_table *table, const struct peer_table_events *events,
                             const struct settings *settings, bool may_span_hosts,
                             struct error *error);
/* Copies the cards. Packets that come before this are dropped. */
ecclResult_t peer_table_bind(struct peer_table *table, int rank, int size,
                             const struct peer_info *infos, struct error *error);
void peer_table_close(struct peer_table *table);

const struct transport *peer_table_transport(const struct peer_table *table, int peer);
/* Equal for ranks that share memory. */
uint64_t peer_table_host_of(const struct peer_table *table, int rank);
/* Ranks for each core, on the machine of that rank. */
double peer_table_oversubscription(const struct peer_table *table, int rank);

/* The present link to the peer, which may be new and is not dialed. NULL after a `broken` event. */
struct connection *peer_table_connection_to(struct peer_table *table, int peer);
/* Opens the link to a peer, so that its death will be noticed. NULL after a `broken` event. */
struct connection *peer_table_connect(struct peer_table *table, int peer);
/* Of the link that this has opened. */
bool peer_table_is_connecting(const struct peer_table *table, int peer);
struct channel *peer_table_open_channel(struct peer_table *table, int peer,
                                        enum channel_kind channel_kind);

/* NULL after a `broken` event. */
static inline struct channel *peer_table_channel(struct peer_table *table, int peer,
                                                 enum channel_kind channel_kind) {
  struct channel *channel = table->peers[peer].channels[channel_kind];
  return channel ? channel : peer_table_open_channel(table, peer, channel_kind);
}

/* A packet addressed to the other end of the channel. */
struct packet channel_packet(const struct channel *channel, enum packet_kind kind);
/* Reports a failed system call as a `broken` event. */
void channel_break(const struct channel *channel, const char *action);
/* Reports a peer that breaks the protocol, likewise. */
void channel_reject(const struct channel *channel);

/* Notices are short messages that bypass the channels and their windows. They also go to a peer
 * whose connection has broken, over a new one; those that were on the old one are lost. */
void peer_table_send_control(struct peer_table *table, int peer, const void *notice, size_t bytes);
void peer_table_release_control(struct peer_table *table);
/* Whether a notice would queue behind others, as it does for a peer that is stopped. */
bool peer_table_is_backed_up(const struct peer_table *table, int peer);
/* Whether a link to the peer exists, made by any communicator. */
bool peer_table_is_connected(const struct peer_table *table, int peer);

#endif
