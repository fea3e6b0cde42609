#include "transport/peer_table.h"

#include "base/array.h"
#include "base/lock.h"
#include "net/handshake.h"
#include "net/process.h"

#include <stdlib.h>

/* NULL if no transport of the choice joins the two. */
static const struct transport *transport_between(const struct transport_choice *choice,
                                                 const struct peer_info *a,
                                                 const struct peer_info *b) {
  for (int i = 0; i < choice->count; i++)
    if (choice->list[i]->reaches(a, b))
      return choice->list[i];
  return NULL;
}

const struct transport *peer_table_transport(const struct peer_table *table, int peer) {
  return transport_between(&table->choice, &table->info, &table->infos[peer]);
}

const struct transport_driver *peer_table_driver(const struct peer_table *table) {
  const struct transport_driver *driver = NULL;
  for (int peer = 0; !driver && peer < table->size; peer++)
    driver = peer_table_transport(table, peer)->driver;
  return driver;
}

enum connection_kind peer_table_connection_kind(const struct peer_table *table, int peer) {
  enum connection_kind kind = peer_table_transport(table, peer)->connection_kind;
  bool is_encrypted = kind == CONNECTION_TCP && table->info.agreed[AGREED_ENCRYPTION] &&
                      peer_table_is_remote(table, peer);
  return is_encrypted ? CONNECTION_TLS : kind;
}

uint64_t peer_table_host_of(const struct peer_table *table, int rank) {
  const struct peer_info *info = &table->infos[rank];
  const struct transport *local = transport_between(&table->choice, info, info);
  return local && !local->is_network ? info->host.memory : info->table_id;
}

bool peer_table_would_share_memory(const struct peer_table *table, const struct peer_info *info) {
  const struct transport *transport = transport_between(&table->choice, &table->info, info);
  return transport && transport->has_cheap_frames;
}

struct connection *peer_table_find_connection(const struct peer_table *table, int peer) {
  return process_find_connection(table->infos[peer].process,
                                 peer_table_connection_kind(table, peer));
}

void peer_table_fail_no_memory(struct peer_table *table) {
  struct error error;
  error_describe_system(&error, "cannot allocate the state of a peer");
  table->events->broken(table, &error);
}

struct connection *peer_table_connection_to(struct peer_table *table, int peer) {
  struct connection *connection =
      process_connection(&table->infos[peer], peer_table_connection_kind(table, peer));
  if (connection)
    connection_watch_host(connection, table->host_timeout_ms);
  else
    peer_table_fail_no_memory(table);
  return connection;
}

static void log_transports(const struct peer_table *table) {
  for (int i = 0; i < table->choice.count && log_enabled(LOG_INFO); i++) {
    int peers = 0;
    for (int peer = 0; peer < table->size; peer++)
      peers += peer != table->rank && peer_table_transport(table, peer) == table->choice.list[i];
    if (peers)
      LOG(LOG_INFO, "rank %d reaches %d of its peers over %s", table->rank, peers,
          table->choice.list[i]->name);
  }
}

ecclResult_t peer_table_set_peers(struct peer_table *table, int rank, int size,
                                  const struct peer_info *infos, struct error *error) {
  for (int peer = 0; peer < size; peer++)
    if (!transport_between(&table->choice, &table->info, &infos[peer]))
      return error_set(error, ecclInvalidUsage,
                       "no transport of ECCL_TRANSPORT joins rank %d on %s and rank %d on %s; add "
                       "tcp to that setting",
                       rank, table->info.host.name, peer, infos[peer].host.name);
  table->infos = malloc((size_t)size * sizeof *infos);
  table->peers = calloc((unsigned)size, sizeof *table->peers);
  table->channel_kinds = (int)channel_kind_of_stripe(table->stripes);
  table->channels = calloc((size_t)size * (size_t)table->channel_kinds, sizeof(struct channel *));
  if (!table->infos || !table->peers || !table->channels)
    return error_no_memory(error);
  memcpy(table->infos, infos, (size_t)size * sizeof *infos);
  table->rank = rank;
  table->size = size;
  /* Ranks of one process are most likely different threads, so they start in different arenas. */
  int earlier_ranks = 0;
  for (int peer = 0; peer < rank; peer++)
    earlier_ranks += infos[peer].process == table->info.process;
  peer_table_set_arena(table, &arenas[earlier_ranks % MAX_ARENAS]);
  log_transports(table);
  return ecclSuccess;
}

void peer_table_set_arena(struct peer_table *table, struct arena *arena) {
  ASSERT_LOCKED();
  if (table->arena)
    table->arena->comms--;
  table->arena = arena;
  arena->comms++;
  for (int i = 0; i < table->size * table->channel_kinds; i++) {
    struct channel *channel = table->channels[i];
    if (channel)
      channel->arena = peer_table_arena(table, channel->kind);
    if (channel && channel->transport->change_arena)
      channel->transport->change_arena(channel);
  }
}

void peer_table_close_channels(struct peer_table *table) {
  for (int i = 0; i < table->size * table->channel_kinds; i++) {
    if (table->channels[i])
      table->channels[i]->transport->close(table->channels[i]);
    free(table->channels[i]);
  }
  for (int rank = 0; rank < table->size; rank++)
    if (table->peers[rank].connection)
      table->peers[rank].connection->users--;
}

void peer_table_free(struct peer_table *table) {
  if (table->arena)
    table->arena->comms--;
  free(table->channels);
  free(table->infos);
  free(table->peers);
}

/* ---- Reaching peers ---- */

struct connection *peer_table_connect(struct peer_table *table, int peer) {
  struct connection **connection = &table->peers[peer].connection;
  if (!*connection) {
    if (!(*connection = peer_table_connection_to(table, peer)))
      return NULL;
    (*connection)->users++;
  }
  process_connect(*connection);
  return *connection;
}

bool peer_table_is_connecting(const struct peer_table *table, int peer) {
  return table->peers[peer].connection &&
         table->peers[peer].connection->state == CONNECTION_CONNECTING;
}

int64_t peer_table_unanswered_time(const struct peer_table *table, int peer) {
  return peer_table_is_connecting(table, peer)
             ? handshake_unanswered_time(table->peers[peer].connection)
             : 0;
}

struct channel *peer_table_open_channel(struct peer_table *table, int peer,
                                        enum channel_kind kind) {
  library_widen();
  const struct transport *transport = peer_table_transport(table, peer);
  struct connection *connection = peer_table_connect(table, peer);
  if (!connection)
    return NULL;
  struct channel *channel = calloc_apart(1, transport->channel_size);
  if (!channel) {
    peer_table_fail_no_memory(table);
    return NULL;
  }
  *channel = (struct channel){transport, table, connection, peer, .kind = kind};
  channel->arena = peer_table_arena(table, kind);
  channel->leads_to_own_process = connection->process == table->info.process;
  channel->window_bytes =
      link_window(&transport->link, channel_shares_window(channel) ? table->size : 2);
  if (transport->is_network)
    channel->window_bytes += link_lookahead_window(&table->links.network);
  LOG(LOG_TRACE, "rank %d opens channel %d to rank %d over %s", table->rank, kind, peer,
      transport->name);
  return *peer_table_channel_at(table, peer, kind) = channel;
}

bool peer_table_is_backed_up(const struct peer_table *table, int peer) {
  const struct connection *connection = peer_table_find_connection(table, peer);
  return connection && connection_is_backed_up(connection);
}
