#include "transport/dispatch.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "net/openssl.h"
#include "net/process.h"
#include "transport/channel.h"
#include "transport/control_packet.h"
#include "transport/liveness.h"
#include "transport/registration.h"
#include "transport/registry.h"
#include "transport/shm/setup.h"
#include "transport/tcp/coder.h"
#include "transport/tcp/planes.h"

#include <stdlib.h>

static struct list tables = LIST_INITIALIZER(tables);
/* Once a table has had a peer on another host, the listener stays open to other hosts, because a
 * rank there would take a refused connection for this rank's death. */
static bool has_spanned_hosts;
static bool is_exiting;
static int exit_status;

AFTER_FORK_IN_CHILD() {
  list_init(&tables);
  has_spanned_hosts = false;
}

/* ---- Packets and connection events ---- */

static bool leads_to(const struct connection *connection, const struct peer_table *table,
                     int peer) {
  return table->infos[peer].process == connection->process &&
         peer_table_connection_kind(table, peer) == connection->kind;
}

static struct peer_table *find_table(uint64_t id) {
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    if (table->info.table_id == id)
      return table;
  }
  return NULL;
}

/* Handles a packet that is not for a channel, and returns NULL; or returns the packet's channel. */
static struct channel *route(struct connection *connection, const struct receive_buffer *buffer) {
  const struct packet *packet = &buffer->packet;
  struct peer_table *table = find_table(packet->table_id);
  int source = packet->source;
  if (packet->kind == PACKET_OFI_SETUP) {
    ofi_transport.driver->receive_setup(connection, buffer);
  } else if (packet->kind == PACKET_DECOMPRESSES) {
    connection->both_have_zstd = planes_load();
  } else if (!table && packet->kind == PACKET_CONTROL) {
    control_packet_refuse(connection, packet);
  } else if (!table || source < 0 || source >= table->size ||
             packet->channel_kind >= table->channel_kinds || !leads_to(connection, table, source)) {
    /* The packet is left over from a communicator that is gone. */
  } else if (packet->kind == PACKET_CONTROL) {
    table->events->control(table, source, buffer->payload, packet->bytes);
  } else if (packet->kind == PACKET_LEFT) {
    liveness_peer_left(table, source, packet->header.words[0]);
  } else {
    /* A channel whose connection has ended has lost data, and does not go on over a new one. */
    struct channel *channel =
        peer_table_channel(table, source, (enum channel_kind)packet->channel_kind);
    return channel && channel->connection == connection ? channel : NULL;
  }
  return NULL;
}

static void on_arrival(struct connection *connection, struct receive_buffer *buffer) {
  ASSERT_LOCKED();
  bool is_memory = buffer->packet.kind == PACKET_MEMORY;
  if (is_memory && shm_receive_process_memory(connection, buffer))
    return;
  struct channel *channel = route(connection, buffer);
  if (channel && channel->kind == CHANNEL_P2P)
    channel->table->events->p2p_packet(channel->table, channel->peer,
                                       buffer->packet.kind == PACKET_WAKE);
  if (channel && channel->transport->receive_packet(channel, buffer))
    return;
  if (channel)
    channel_reject(channel);
  else if (is_memory)
    shm_refuse_ring(buffer);
  receive_buffer_free(buffer);
}

static void on_open(struct connection *connection) {
  if (!connection->path.is_local && planes_load())
    connection_send(connection, &(struct packet){.kind = PACKET_DECOMPRESSES}, NULL);
  LIST_FOR_EACH(struct peer_table, table, &tables, link) {
    for (int peer = 0; peer < table->size; peer++)
      if (table->peers[peer].status && leads_to(connection, table, peer))
        liveness_connection_opened(table, peer);
  }
}

static void on_close(struct connection *connection, enum peer_status status) {
  /* A peer closes the connection in reply to this process's PACKET_DISCONNECT. */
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

static const struct connection_owner connection_owner = {on_open, on_arrival, on_close, on_break,
                                                         shm_on_connection_freed};

/* ---- Opening and closing ---- */

/* The transports shut down only after the peers have closed their connections, because a peer waits
 * for the frames of announce_sent before it does so. */
static void close_process(void) {
  process_disconnect();
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->driver)
      transports[i]->driver->shut_down();
  process_close();
  shm_shut_down();
  coder_trim();
  control_packet_forget_closed();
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
    const struct transport *transport = table->choice.list[i];
    TRY(process_advertise(transport->connection_kind, table->may_span_hosts, settings, &table->info,
                          error));
    if (transport->driver)
      TRY(transport->driver->advertise(table, settings, error));
  }
  TRY(random_fill(&table->info.table_id, sizeof table->info.table_id, error));
  table->info.table_id |= 1; /* 0 stands for no table */
  list_append(&tables, &table->link);
  return ecclSuccess;
}

/* The news that a rank has left must not overtake its last frames. */
static void announce_sent(void) {
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->driver)
      transports[i]->driver->announce_sent();
}

/* A program that exits successfully without destroying its communicators has left them in good
 * order. If it exits with a failure, it sends no PACKET_DISCONNECT, and its peers report its
 * death. */
static void leave(int status) {
  if (!library_lock_until(clock_now() + SECOND))
    return;
  if (!is_exiting) {
    is_exiting = true;
    announce_sent();
    LIST_FOR_EACH(struct peer_table, table, &tables, link) {
      table->drops_control = true;
      if (table->successor)
        control_packet_announce_leaving(table);
    }
    if (!list_empty(&tables) && status == 0) {
      shm_halt();
      process_disconnect();
    }
    for (int i = 0; i < TRANSPORT_COUNT; i++)
      if (transports[i]->driver)
        transports[i]->driver->halt();
  }
  library_unlock();
}

__attribute__((destructor)) static void leave_at_exit(void) {
  leave(exit_status);
}

static void note_exit_status(int status, void *unused) {
  (void)unused;
  exit_status = status;
}

/* A constructor cannot do this: an exit handler that is registered before main runs after the
 * destructors, which is too late for leave_at_exit. */
static void watch_exit_status(void) {
  static bool is_watching;
  is_watching = is_watching || on_exit(note_exit_status, NULL) == 0;
}

ecclResult_t dispatch_open_table(struct peer_table *table, const struct peer_table_events *events,
                                 const struct settings *settings, bool may_span_hosts,
                                 struct error *error) {
  ASSERT_LOCKED();
  *table = (struct peer_table){.events = events,
                               .stripes = 1,
                               .info.agreed[AGREED_ENCRYPTION] = settings->encrypts,
                               .host_timeout_ms = settings->host_timeout_ms,
                               .compresses = settings->compresses,
                               .bytes_may_be_floats = settings->bytes_may_be_floats,
                               .drops_control = is_exiting,
                               .may_span_hosts = may_span_hosts};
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

/* The libraries are loaded now, so that their absence is an error of start-up, and so that the
 * progress thread need not load them. */
static ecclResult_t prepare_for_peer(const struct peer_table *table, int peer,
                                     struct error *error) {
  bool is_encrypted = peer_table_connection_kind(table, peer) == CONNECTION_TLS;
  bool is_on_other_host = table->infos[peer].host.network != table->info.host.network;
  if (is_encrypted || is_on_other_host)
    TRY(tls_load(error));
  if (is_encrypted)
    openssl_on_cleanup(leave);
  if (is_on_other_host)
    planes_load();
  has_spanned_hosts |= is_on_other_host;
  return ecclSuccess;
}

ecclResult_t dispatch_bind_table(struct peer_table *table, int rank, int size,
                                 const struct peer_info *infos, struct error *error) {
  ASSERT_LOCKED();
  TRY(peer_table_set_peers(table, rank, size, infos, error));
  table->links = transport_link_models(&table->choice, infos, size);
  for (int peer = 0; peer < size; peer++)
    TRY(prepare_for_peer(table, peer, error));
  const struct transport_driver *driver = peer_table_driver(table);
  if (driver)
    TRY(driver->start(table, error));
  table->may_span_hosts = false;
  return restrict_to_loopback(error);
}

const char *dispatch_transport_name(const struct peer_table *table, int peer) {
  const struct transport *transport = peer_table_transport(table, peer);
  const struct connection *connection = table->peers[peer].connection;
  if (!connection)
    connection = peer_table_find_connection(table, peer);
  bool has_fallen_back =
      transport->driver && connection && transport->driver->has_fallen_back(connection);
  return has_fallen_back ? tcp_transport.name : transport->name;
}

void dispatch_close_table(struct peer_table *table) {
  ASSERT_LOCKED();
  list_remove(&table->link);
  peer_table_close_channels(table);
  announce_sent();
  control_packet_close(table);
  registration_remove_all(table);
  peer_table_free(table);
  if (list_empty(&tables))
    close_process();
  else if (table->may_span_hosts)
    restrict_to_loopback(&(struct error){0});
}

void dispatch_trim(void) {
  ASSERT_LOCKED();
  shm_trim();
  receive_buffer_trim(false);
}
