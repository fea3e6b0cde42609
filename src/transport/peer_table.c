#include "transport/peer_table.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "net/process.h"
#include "transport/liveness.h"
#include "transport/registration.h"

#include <stdlib.h>

/* A notice's label, so that a process that no longer has the mailbox can say so. */
enum { REPLY_TABLE_ID, REPLY_SOURCE };

/* What is left of a closed mailbox that has a successor, for peers that ask later. */
struct closed_table {
  struct list link;
  uint64_t table_id, successor;
};

struct held_control {
  struct list link;
  int peer;
  size_t bytes;
  char data[];
};

static struct list tables = LIST_INITIALIZER(tables);
static struct list closed_tables = LIST_INITIALIZER(closed_tables);
/* The listener then stays open to other hosts, whose ranks would take a refusal for a death. */
static bool has_spanned_hosts;
static bool is_exiting, exits_with_failure;

AFTER_FORK_IN_CHILD() {
  list_init(&tables);
  list_init(&closed_tables);
  has_spanned_hosts = false;
}

const struct transport *peer_table_transport(const struct peer_table *table, int peer) {
  return transport_between(&table->choice, &table->info, &table->infos[peer]);
}

uint64_t peer_table_host_of(const struct peer_table *table, int rank) {
  const struct peer_info *info = &table->infos[rank];
  const struct transport *local = transport_between(&table->choice, info, info);
  return local && !local->is_network ? info->host.memory : info->table_id;
}

double peer_table_oversubscription(const struct peer_table *table, int rank) {
  struct cpu_count cpu_count = {0};
  for (int other = 0; other < table->size; other++)
    if (table->infos[other].host.machine == table->infos[rank].host.machine)
      cpu_count_add(&cpu_count, &table->infos[other].host);
  return cpu_count_oversubscription(&cpu_count);
}

static bool leads_to(const struct connection *connection, const struct peer_table *table,
                     int peer) {
  return table->infos[peer].process == connection->process &&
         peer_table_transport(table, peer)->connection_kind == connection->kind;
}

static struct connection *existing_connection(const struct peer_table *table, int peer) {
  return process_find_connection(table->infos[peer].process,
                                 peer_table_transport(table, peer)->connection_kind);
}

static void break_for_memory(struct peer_table *table) {
  struct error error;
  error_describe_system(&error, "cannot keep track of a peer");
  table->events->broken(table, &error);
}

struct connection *peer_table_connection_to(struct peer_table *table, int peer) {
  struct connection *connection =
      process_connection(&table->infos[peer], peer_table_transport(table, peer)->connection_kind);
  if (!connection)
    break_for_memory(table);
  return connection;
}

/* ---- What the links report ---- */

static uint64_t successor_of(uint64_t id) {
  LIST_FOR_EACH(struct closed_table, closed_table, &closed_tables, link) {
    if (closed_table->table_id == id)
      return closed_table->successor;
  }
  return 0;
}

static struct peer_table *find_table(uint64_t id) {
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    if (table->info.table_id == id)
      return table;
  }
  return NULL;
}

static void on_arrival(struct connection *connection, struct receive_buffer *buffer) {
  const struct packet *packet = &buffer->packet;
  if (packet->kind == PACKET_OFI_ADDRESS) {
    for (int i = 0; i < TRANSPORT_COUNT; i++)
      if (transports[i]->driver)
        transports[i]->driver->receive_hello(connection, buffer);
    receive_buffer_free(buffer);
    return;
  }
  struct peer_table *table = find_table(packet->table_id);
  int source = packet->source;
  struct channel *channel = NULL;
  if (!table && packet->kind == PACKET_CONTROL) {
    struct packet left = {.kind = PACKET_LEFT,
                          .table_id = packet->header.words[REPLY_TABLE_ID],
                          .source = (int32_t)packet->header.words[REPLY_SOURCE],
                          .header = {{successor_of(packet->table_id)}}};
    connection_send(connection, &left, NULL);
  } else if (!table || source < 0 || source >= table->size ||
             !leads_to(connection, table, source)) {
    /* Left over from a communicator that is gone. */
  } else if (packet->kind == PACKET_CONTROL) {
    table->events->notice(table, source, buffer->payload, packet->bytes);
  } else if (packet->kind == PACKET_LEFT) {
    liveness_peer_left(table, source, packet->header.words[0]);
  } else {
    channel = peer_table_channel(table, source, (enum channel_kind)packet->channel_kind);
  }
  if (!channel) {
    receive_buffer_free(buffer);
    return;
  }
  if (channel->channel_kind == CHANNEL_P2P)
    table->events->messaged(table, source, packet->kind == PACKET_WAKE);
  channel->transport->receive_packet(channel, buffer);
}

static void on_open(struct connection *connection) {
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    for (int peer = 0; peer < table->size; peer++)
      if (table->peers[peer].status && leads_to(connection, table, peer))
        liveness_connection_opened(table, peer);
  }
}

static void on_close(struct connection *connection, enum peer_status status) {
  /* A peer answers this process's goodbye by closing the connection. */
  if (is_exiting && status == PEER_LOST)
    status = PEER_LEFT;
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    for (int peer = 0; peer < table->size; peer++)
      if (leads_to(connection, table, peer))
        liveness_connection_closed(table, peer, connection, status);
  }
}

static void on_break(const struct connection *connection, const struct error *error) {
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    int peer = 0;
    while (connection && peer < table->size && !leads_to(connection, table, peer))
      peer++;
    if (peer < table->size)
      table->events->broken(table, error);
  }
}

static const struct connection_owner connection_owner = {on_open, on_arrival, on_close, on_break};

/* ---- A mailbox's life ---- */

/* The peers read the fabric's last frames before they answer the goodbye. */
static void close_process(void) {
  process_disconnect();
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->driver)
      transports[i]->driver->shut_down();
  process_close();
  for (struct closed_table *first; (first = LIST_POP(&closed_tables, struct closed_table, link));)
    free(first);
  has_spanned_hosts = false;
}

static ecclResult_t restrict_to_loopback(struct error *error) {
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    if (table->may_span_hosts)
      return ecclSuccess;
  }
  return has_spanned_hosts ? ecclSuccess : process_listen_on_loopback(error);
}

static ecclResult_t advertise(struct peer_table *table, const struct settings *settings,
                              struct error *error) {
  for (int i = 0; i < table->choice.count; i++) {
    const struct transport *transport = transports[table->choice.indices[i]];
    TRY(process_advertise(transport->connection_kind, table->may_span_hosts, settings, &table->info,
                          error));
    if (transport->driver)
      TRY(transport->driver->advertise(settings, &table->choice, &table->info, error));
  }
  TRY(random_fill(&table->info.table_id, sizeof table->info.table_id, error));
  table->info.table_id |= 1; /* 0 means no mailbox */
  list_append(&tables, &table->link);
  return ecclSuccess;
}

static void note_exit_status(int status, void *unused) {
  (void)unused;
  exits_with_failure = status != 0;
}

/* Not from a constructor: a handler that is registered before main runs after the destructors. */
static void watch_exit_status(void) {
  static bool is_watching;
  is_watching = is_watching || on_exit(note_exit_status, NULL) == 0;
}

ecclResult_t peer_table_open(struct peer_table *table, const struct peer_table_events *events,
                             const struct settings *settings, bool may_span_hosts,
                             struct error *error) {
  *table = (struct peer_table){.events = events, .may_span_hosts = may_span_hosts};
  watch_exit_status();
  list_init(&table->registrations);
  list_init(&table->held_control);
  TRY(transport_parse(settings->transports, &table->choice, error));
  host_describe(settings, &table->info.host);
  if (list_empty(&tables))
    TRY(process_open(&connection_owner, error));
  ecclResult_t result = advertise(table, settings, error);
  if (list_empty(&tables))
    close_process();
  return result;
}

static void log_transports(const struct peer_table *table) {
  for (int i = 0; i < TRANSPORT_COUNT && log_enabled(LOG_INFO); i++) {
    int peers = 0;
    for (int peer = 0; peer < table->size; peer++)
      peers += peer != table->rank && peer_table_transport(table, peer) == transports[i];
    if (peers)
      LOG(LOG_INFO, "rank %d reaches %d of its peers over %s", table->rank, peers,
          transports[i]->name);
  }
}

ecclResult_t peer_table_bind(struct peer_table *table, int rank, int size,
                             const struct peer_info *infos, struct error *error) {
  for (int peer = 0; peer < size; peer++)
    if (!transport_between(&table->choice, &table->info, &infos[peer]))
      return error_set(
          error, ecclInvalidUsage,
          "no transport of ECCL_TRANSPORT joins rank %d on %s and rank %d on %s; allow "
          "tcp",
          rank, table->info.host.name, peer, infos[peer].host.name);
  table->infos = malloc((size_t)size * sizeof *infos);
  table->peers = calloc((unsigned)size, sizeof *table->peers);
  if (!table->infos || !table->peers)
    return error_no_memory(error);
  memcpy(table->infos, infos, (size_t)size * sizeof *infos);
  table->rank = rank;
  table->size = size;
  table->has_spinning_peers = true;
  for (int peer = 0; peer < size; peer++) {
    if ((peer != rank && infos[peer].process == table->info.process) ||
        !peer_table_transport(table, peer)->has_cheap_frames)
      table->has_spinning_peers = false;
    has_spanned_hosts |= infos[peer].host.network != table->info.host.network;
  }
  log_transports(table);
  table->may_span_hosts = false;
  return restrict_to_loopback(error);
}

static struct packet packet_to(const struct peer_table *table, int peer, enum packet_kind kind) {
  return (struct packet){
      .kind = kind, .table_id = table->infos[peer].table_id, .source = table->rank};
}

static void announce_leaving(const struct peer_table *table) {
  for (int peer = 0; peer < table->size; peer++) {
    struct connection *connection =
        peer_status_is_final(table->peers[peer].status) ? NULL : existing_connection(table, peer);
    struct packet left = packet_to(table, peer, PACKET_LEFT);
    left.header.words[0] = table->successor;
    if (connection)
      connection_send(connection, &left, NULL);
  }
}

void peer_table_close(struct peer_table *table) {
  list_remove(&table->link);
  for (int rank = 0; rank < table->size; rank++) {
    struct peer *peer = &table->peers[rank];
    for (enum channel_kind channel_kind = 0; channel_kind < CHANNEL_KINDS; channel_kind++) {
      if (peer->channels[channel_kind])
        peer->channels[channel_kind]->transport->close(peer->channels[channel_kind]);
      free(peer->channels[channel_kind]);
    }
    if (peer->connection)
      peer->connection->users--;
  }
  announce_leaving(table);
  struct closed_table *closed_table = table->successor ? malloc(sizeof *closed_table) : NULL;
  if (closed_table) {
    *closed_table = (struct closed_table){.table_id = table->info.table_id, table->successor};
    list_append(&closed_tables, &closed_table->link);
  }
  for (struct held_control *held;
       (held = LIST_POP(&table->held_control, struct held_control, link));)
    free(held);
  registration_remove_all(table);
  free(table->infos);
  free(table->peers);
  if (list_empty(&tables))
    close_process();
  else if (table->may_span_hosts)
    restrict_to_loopback(&(struct error){0});
}

/* A program that exits successfully with live communicators has left them. Without the goodbye, its
 * peers take it for dead. */
__attribute__((destructor)) static void leave_at_exit(void) {
  if (!library_lock_until(clock_now() + SECOND))
    return;
  is_exiting = true;
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    if (table->successor)
      announce_leaving(table);
  }
  if (!list_empty(&tables) && !exits_with_failure)
    process_disconnect();
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->driver)
      transports[i]->driver->halt();
  library_unlock();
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

struct channel *peer_table_open_channel(struct peer_table *table, int peer,
                                        enum channel_kind channel_kind) {
  const struct transport *transport = peer_table_transport(table, peer);
  struct connection *connection = peer_table_connect(table, peer);
  if (!connection)
    return NULL;
  struct channel *channel = calloc(1, transport->channel_size);
  if (!channel) {
    break_for_memory(table);
    return NULL;
  }
  *channel = (struct channel){transport, table, connection, peer, .channel_kind = channel_kind};
  LOG(LOG_TRACE, "rank %d opens lane %d to rank %d over %s", table->rank, channel_kind, peer,
      transport->name);
  return table->peers[peer].channels[channel_kind] = channel;
}

struct packet channel_packet(const struct channel *channel, enum packet_kind kind) {
  struct packet packet = packet_to(channel->table, channel->peer, kind);
  packet.channel_kind = channel->channel_kind;
  return packet;
}

void channel_break(const struct channel *channel, const char *action) {
  struct error error;
  error_describe_system(&error, "%s rank %d", action, channel->peer);
  channel->table->events->broken(channel->table, &error);
}

void channel_reject(const struct channel *channel) {
  struct error error;
  error_describe(&error, ecclInternalError, "rank %d sent a malformed %s frame", channel->peer,
                 channel->transport->name);
  channel->table->events->broken(channel->table, &error);
}

static void hold_control(struct peer_table *table, int peer, const void *message, size_t bytes) {
  struct held_control *held = malloc(sizeof *held + bytes);
  if (!held) {
    break_for_memory(table);
    return;
  }
  *held = (struct held_control){.peer = peer, .bytes = bytes};
  memcpy(held->data, message, bytes);
  list_append(&table->held_control, &held->link);
}

void peer_table_release_control(struct peer_table *table) {
  table->holds_control = false;
  for (struct held_control *held;
       (held = LIST_POP(&table->held_control, struct held_control, link));) {
    peer_table_send_control(table, held->peer, held->data, held->bytes);
    free(held);
  }
}

void peer_table_send_control(struct peer_table *table, int peer, const void *message,
                             size_t bytes) {
  if (table->holds_control) {
    hold_control(table, peer, message, bytes);
    return;
  }
  enum peer_status status = table->peers[peer].status;
  if (peer_status_is_final(status) || status == PEER_DROPPED || is_exiting)
    return;
  struct connection *connection =
      status ? peer_table_connection_to(table, peer) : peer_table_connect(table, peer);
  if (!connection)
    return;
  process_connect(connection);
  struct packet packet = packet_to(table, peer, PACKET_CONTROL);
  packet.bytes = (uint32_t)bytes;
  packet.header.words[REPLY_TABLE_ID] = table->info.table_id;
  packet.header.words[REPLY_SOURCE] = (uint64_t)peer;
  connection_send(connection, &packet, message);
}

bool peer_table_is_backed_up(const struct peer_table *table, int peer) {
  const struct connection *connection = existing_connection(table, peer);
  return connection && connection->backlog;
}

bool peer_table_is_connected(const struct peer_table *table, int peer) {
  return existing_connection(table, peer) != NULL;
}
