/* One rank's table of its peers in one communicator: their published records, the connections and
 * channels to them, and which of them are gone.
 *
 * The communicator embeds the table, and opens and closes it through transport/dispatch.h. Plans
 * and messages get their channels here, and the failure detector reads the peers' status. All state
 * belongs to the library lock. A function that opens something widens an arena's lock. */
#ifndef ECCL_TRANSPORT_PEER_TABLE_H
#define ECCL_TRANSPORT_PEER_TABLE_H

#include "net/connection.h"
#include "transport/transport.h"

/* How the table reports to its communicator. These may be called from inside any transport
 * operation, so they must only record what happened, and must not use a channel. */
struct peer_table_events {
  /* A message from control_packet_send has arrived. */
  void (*control)(struct peer_table *table, int peer, const void *message, size_t bytes);
  /* The peer uses its CHANNEL_P2P. If `is_full`, it is waiting for this rank to read. */
  void (*p2p_packet)(struct peer_table *table, int peer, bool is_full);
  /* The peer's process has ended without announcing it. */
  void (*died)(struct peer_table *table, int peer);
  /* The peer's host has been silent for its timeout. */
  void (*host_lost)(struct peer_table *table, int peer);
  /* The connection to a peer that may be alive has broken, and data may have been lost. */
  void (*disconnected)(struct peer_table *table, int peer);
  /* RDMA does not work with some peer, and TCP is used instead. */
  void (*fell_back)(struct peer_table *table, const struct error *cause);
  /* The table cannot go on: this process lacks a resource, or a peer has broken the protocol. */
  void (*broken)(struct peer_table *table, const struct error *error);
};

struct peer {
  struct connection *connection; /* NULL until first used */
  enum peer_status status;       /* kept by transport/liveness.c */
  int64_t status_since;
  uint64_t successor; /* that of the peer's own table, once the peer has left */
};

struct peer_table {
  const struct peer_table_events *events;
  struct transport_choice choice;
  struct peer_info info; /* this rank's */
  int host_timeout_ms;
  bool compresses, bytes_may_be_floats;
  /* Set by the communicator: identifies the communicator that replaces this one after a shrink, or
   * is 0. Peers learn it when the table is closed. */
  uint64_t successor;
  int stripes; /* the most of one collective; the communicator may raise it before it sets the peers
                */

  /* Valid once the peers are set. */
  int rank, size;
  struct peer_info *infos;
  struct peer *peers;
  int channel_kinds;
  struct channel **channels; /* by peer and then by kind; NULL until first used */
  struct link_models links;
  struct arena *_Atomic arena;

  /* For transport/dispatch.c. */
  struct list link;
  bool may_span_hosts; /* the peers are not yet known, and could be on other hosts */
  /* For transport/control_packet.c. */
  bool holds_control, drops_control;
  struct list held_control;
  /* For transport/registration.c. */
  struct list registrations;
  /* Set by transport/ofi/. */
  bool requires_fabric;         /* the user asked for it, so no pair may fall back to TCP */
  struct error unused_hardware; /* why this rank offers no fabric although it has a NIC for one */
  /* For transport/shm/: by stripe, the segment that the collectives' channels all write to. */
  struct shm_segment *collective_segments[MAX_THREADS];
};

/* ---- For transport/dispatch.c ---- */

/* Copies the ranks' records. Fails if some peer cannot be reached by any allowed transport. */
ecclResult_t peer_table_set_peers(struct peer_table *table, int rank, int size,
                                  const struct peer_info *infos, struct error *error);
void peer_table_set_arena(struct peer_table *table, struct arena *arena);
void peer_table_close_channels(struct peer_table *table);
void peer_table_free(struct peer_table *table);

/* ---- Where the peers are ---- */

const struct transport *peer_table_transport(const struct peer_table *table, int peer);
/* The driver of a transport that joins this rank to some rank; or NULL. */
const struct transport_driver *peer_table_driver(const struct peer_table *table);
enum connection_kind peer_table_connection_kind(const struct peer_table *table, int peer);

/* Whether the peer is on another host, or stands for one by its ECCL_HOSTID. */
static inline bool peer_table_is_remote(const struct peer_table *table, int peer) {
  return table->infos[peer].host.memory != table->info.host.memory;
}

/* Returns a value that is equal for ranks that share memory. */
uint64_t peer_table_host_of(const struct peer_table *table, int rank);
/* Whether the channels to that rank will be in shared memory. The peers need not be set. */
bool peer_table_would_share_memory(const struct peer_table *table, const struct peer_info *info);

/* Further stripes take their arenas from the far end, away from those of communicators. */
static inline struct arena *peer_table_arena(const struct peer_table *table,
                                             enum channel_kind kind) {
  struct arena *own = atomic_load_explicit(&table->arena, memory_order_relaxed);
  int stripe = channel_kind_stripe(kind);
  if (!stripe)
    return own;
  return &arenas[MAX_ARENAS - 1 - (arena_number(own) * table->stripes + stripe - 1) % MAX_ARENAS];
}

/* ---- Reaching peers. A function that cannot allocate reports `broken` and returns NULL. ---- */

/* Starts to connect to the peer, so that its death will be noticed. The table keeps the first
 * connection that it gets, even after that has closed. */
struct connection *peer_table_connect(struct peer_table *table, int peer);
/* Whether the connection of peer_table_connect is still being made. */
bool peer_table_is_connecting(const struct peer_table *table, int peer);
/* For how long that connection has tried in vain to reach the peer's host. */
int64_t peer_table_unanswered_time(const struct peer_table *table, int peer);
/* The process's current connection to the peer. If there is none, this creates one and leaves it
 * to the caller to start it. */
struct connection *peer_table_connection_to(struct peer_table *table, int peer);
/* The process's current connection to the peer, whichever communicator made it; or NULL. */
struct connection *peer_table_find_connection(const struct peer_table *table, int peer);

static inline bool peer_table_is_connected(const struct peer_table *table, int peer) {
  return peer_table_find_connection(table, peer) != NULL;
}

/* Whether a packet would have to queue behind others, as it does for a peer that is stopped. */
bool peer_table_is_backed_up(const struct peer_table *table, int peer);

struct channel *peer_table_open_channel(struct peer_table *table, int peer, enum channel_kind kind);

static inline struct channel **peer_table_channel_at(const struct peer_table *table, int peer,
                                                     enum channel_kind kind) {
  return &table->channels[peer * table->channel_kinds + (int)kind];
}

/* Opens the channel on first use. */
static inline struct channel *peer_table_channel(struct peer_table *table, int peer,
                                                 enum channel_kind kind) {
  struct channel *channel = *peer_table_channel_at(table, peer, kind);
  return channel ? channel : peer_table_open_channel(table, peer, kind);
}

/* A packet that is addressed to the peer's table. */
static inline struct packet peer_table_packet(const struct peer_table *table, int peer,
                                              enum packet_kind kind) {
  return (struct packet){
      .kind = kind, .table_id = table->infos[peer].table_id, .source = table->rank};
}

/* Reports a failed allocation as a `broken` event. */
void peer_table_fail_no_memory(struct peer_table *table);

#endif
