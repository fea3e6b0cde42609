#include "net/process.h"

#include "base/fork.h"
#include "base/lock.h"
#include "net/handshake.h"
#include "net/listener.h"
#include "net/socket.h"
#include "net/striping.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define DISCONNECT_TIMEOUT (700 * MILLISECOND)

static struct process {
  struct identity identity;
  const struct connection_owner *owner;
  struct listener listeners[CONNECTION_TCP + 1]; /* TLS connections use the TCP listener */
  uint16_t port;
  bool is_public; /* the TCP listener is on every interface */
  bool is_disconnecting;
  struct list connections;
} process = {.connections = LIST_INITIALIZER(process.connections)};

AFTER_FORK_IN_CHILD() {
  list_init(&process.connections);
}

struct connection *process_find_connection(uint64_t peer, enum connection_kind kind) {
  LIST_FOR_EACH(struct connection, connection, &process.connections, link) {
    if (connection->state != CONNECTION_CLOSED && connection->process == peer &&
        connection->kind == kind)
      return connection;
  }
  return NULL;
}

bool process_local_peer_has_ended(uint64_t peer) {
  if (process_find_connection(peer, CONNECTION_UNIX))
    return false;
  int socket = socket_connect_unix(peer);
  bool is_refused = socket < 0 && errno == ECONNREFUSED;
  descriptor_close(&socket);
  return is_refused;
}

static bool is_valid_packet(struct connection *connection, const struct packet *packet) {
  (void)connection;
  return packet->kind < PACKET_KINDS && packet->kind != PACKET_BOOTSTRAP &&
         channel_kind_stripe(packet->channel_kind) < MAX_THREADS &&
         packet->bytes <= PACKET_MAX_BYTES;
}

static struct connection *find_or_create_connection(uint64_t peer, enum connection_kind kind) {
  struct connection *connection = process_find_connection(peer, kind);
  if (connection || !(connection = calloc(1, sizeof *connection)))
    return connection;
  connection_init(connection, &process_loop, process.owner, is_valid_packet);
  connection->releases_lock = kind != CONNECTION_UNIX && !process.is_disconnecting;
  connection->first_flow.watcher.set = kind == CONNECTION_UNIX ? WATCHER_CONTROL : WATCHER_DATA;
  connection->kind = kind;
  connection->process = peer;
  list_append(&process.connections, &connection->link);
  return connection;
}

struct connection *process_connection(const struct peer_info *info, enum connection_kind kind) {
  ASSERT_LOCKED();
  struct connection *connection = find_or_create_connection(info->process, kind);
  if (connection) {
    connection->key = info->key;
    connection->listen_address = info->listen_address;
  }
  return connection;
}

void process_connect(struct connection *connection) {
  if (connection->state == CONNECTION_CONNECTING && !connection->handshake)
    handshake_connect(connection, &process.identity);
}

bool process_link_is_slow(const struct connection *connection) {
  return atomic_load_explicit(&connection->monitor.is_slow, memory_order_relaxed) &&
         striping_total_rate() < SLOW_LINK_RATE;
}

void process_note_frame(struct connection *connection) {
  if (atomic_load_explicit(&connection->monitor.is_behind, memory_order_relaxed))
    striping_on_backlog(connection);
}

static void on_accept_failed(struct listener *listener) {
  (void)listener;
  struct error error;
  error_describe_system(&error, "cannot accept a peer's connection");
  process.owner->broken(NULL, &error);
}

static bool has_room_for_flows(void) {
  int striped = 0;
  LIST_FOR_EACH(struct connection, connection, &process.connections, link) {
    striped += connection->inbound[1] != NULL;
  }
  return striped < MAX_STRIPED_CONNECTIONS;
}

static void accept_flow(struct connection *connection, struct session session,
                        const struct hello *hello) {
  if (connection && (connection->inbound[1] || has_room_for_flows())) {
    handshake_accept_flow(connection, session, hello);
  } else {
    listener_reply(session, HELLO_ID_USED);
    session_close(&session);
  }
}

static void on_accepted(struct listener *listener, struct session session,
                        const struct hello *hello) {
  enum connection_kind kind = (enum connection_kind)(listener - process.listeners);
  if (kind == CONNECTION_TCP && session.tls && hello->flags & HELLO_KEEPS_TLS)
    kind = CONNECTION_TLS;
  if (hello->flags & HELLO_EXTRA_FLOW) {
    accept_flow(process_find_connection(hello->process, kind), session, hello);
    return;
  }
  struct connection *connection = find_or_create_connection(hello->process, kind);
  if (connection) {
    handshake_accept(connection, session, hello, &process.identity);
  } else {
    session_close(&session);
    on_accept_failed(listener);
  }
}

static ecclResult_t start_listener(enum connection_kind kind, bool is_public,
                                   const struct settings *settings, struct error *error) {
  static const struct listener_events events = {on_accepted, on_accept_failed, NULL, NULL};
  int socket = -1;
  if (kind == CONNECTION_TCP)
    TRY(socket_listen_tcp(!is_public, settings->ports, &socket, &process.port, error));
  else
    socket = socket_listen_unix(process.identity.process);
  struct key key = key_make(process.identity.key, "");
  TRY(listener_open(&process.listeners[kind], &process_loop, socket, &key, &events, error));
  process.is_public |= is_public;
  return ecclSuccess;
}

/* Peers whose connections wait in the old socket's queue get a reset, and try again. */
static ecclResult_t move_listener(bool is_public, struct error *error) {
  struct listener *listener = &process.listeners[CONNECTION_TCP];
  if (process.is_public == is_public || !listener->events)
    return ecclSuccess;
  int socket = socket_listen_again(listener->acceptor.socket, !is_public, process.port);
  if (socket < 0)
    return error_system(error, "cannot listen on port %d of %s", process.port,
                        is_public ? "every interface" : "loopback");
  listener_replace_socket(listener, socket);
  process.is_public = is_public;
  return ecclSuccess;
}

ecclResult_t process_listen_on_loopback(struct error *error) {
  return move_listener(false, error);
}

ecclResult_t process_advertise(enum connection_kind kind, bool admits_other_hosts,
                               const struct settings *settings, struct peer_info *info,
                               struct error *error) {
  ASSERT_LOCKED();
  bool is_public = false;
  if (kind == CONNECTION_TCP) {
    TRY(listen_address_discover(settings, info->host.network, &info->listen_address, error));
    is_public = admits_other_hosts && !listen_address_is_loopback_only(&info->listen_address);
  }
  if (!process.listeners[kind].events)
    TRY(start_listener(kind, is_public, settings, error));
  else if (is_public)
    TRY(move_listener(true, error));
  if (kind == CONNECTION_TCP)
    info->listen_address.port = process.port;
  process.identity.network = info->host.network;
  info->process = process.identity.process;
  info->key = process.identity.key;
  return ecclSuccess;
}

ecclResult_t process_open(const struct connection_owner *owner, struct error *error) {
  ASSERT_LOCKED();
  process.owner = owner;
  memset(process.listeners, 0, sizeof process.listeners);
  process.is_public = process.is_disconnecting = false;
  striping_start(&process.connections, &process.identity);
  return random_fill(&process.identity, sizeof process.identity, error);
}

static void free_closed_connections(void) {
  LIST_FOR_EACH(struct connection, connection, &process.connections, link) {
    if (connection->state == CONNECTION_CLOSED && !connection->users) {
      handshake_cancel(connection);
      process.owner->freed(connection);
      list_remove(&connection->link);
      free(connection);
    }
  }
}

void process_poll(void) {
  process_loop_dispatch();
  connections_serve();
  free_closed_connections();
}

/* Closing a TCP socket that still receives resets it and discards what it has not sent. So wait for
 * the peer to close, as it does when it reads PACKET_DISCONNECT. */
static bool must_linger(const struct connection *connection) {
  return connection->state != CONNECTION_CLOSED &&
         (connection_has_unsent(connection) ||
          (connection->state == CONNECTION_OPEN && connection->kind != CONNECTION_UNIX));
}

void process_disconnect(void) {
  ASSERT_LOCKED();
  process.is_disconnecting = true;
  striping_stop();
  LIST_FOR_EACH(struct connection, connection, &process.connections, link) {
    connection_keep_lock(connection);
    if (connection->state == CONNECTION_OPEN || connection_has_unsent(connection))
      connection_send(connection, &(struct packet){.kind = PACKET_DISCONNECT}, NULL);
  }
  for (size_t i = 0; i < ARRAY_LENGTH(process.listeners); i++)
    listener_close(&process.listeners[i]);
  int64_t deadline = clock_now() + DISCONNECT_TIMEOUT;
  for (;;) {
    bool lingers = false;
    LIST_FOR_EACH(struct connection, connection, &process.connections, link) {
      if (must_linger(connection) && clock_now() < deadline) {
        lingers = true;
      } else {
        handshake_cancel(connection);
        connection_close(connection, PEER_LEFT);
      }
    }
    if (!lingers)
      return;
    struct pollfd sets[] = {{process_loop.sets[WATCHER_CONTROL], POLLIN, 0},
                            {process_loop.sets[WATCHER_DATA], POLLIN, 0}};
    poll(sets, ARRAY_LENGTH(sets), 1);
    process_loop_dispatch();
  }
}

void process_close(void) {
  process_disconnect();
  free_closed_connections();
  receive_buffer_trim(true);
}
