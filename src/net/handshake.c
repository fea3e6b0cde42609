#include "net/handshake.h"

#include "net/connector.h"
#include "net/listener.h"
#include "net/socket.h"

#include <errno.h>
#include <sys/socket.h>

struct handshake {
  struct connector connector;
  struct connection *connection;
  /* A session that the peer opened, kept in case this side's attempt fails. */
  struct session peer_session;
  uint64_t peer_serial;
};

static void end_handshake(struct connection *connection) {
  if (!connection->handshake)
    return;
  connector_stop(&connection->handshake->connector);
  session_close(&connection->handshake->peer_session);
  free(connection->handshake);
  connection->handshake = NULL;
}

void handshake_cancel(struct connection *connection) {
  if (connection->handshake && !(connection->handshake->connector.hello.flags & HELLO_EXTRA_FLOW))
    connector_send_after_hello(&connection->handshake->connector,
                               &(struct packet){.kind = PACKET_DISCONNECT}, sizeof(struct packet));
  end_handshake(connection);
}

/* Returns NULL if memory has run out. The caller fills in the route and `done`. */
static struct connector *begin_handshake(struct connection *connection, const struct identity *self,
                                         uint64_t serial) {
  bool is_encrypted = connection->kind == CONNECTION_TLS;
  if (!(connection->handshake = malloc(sizeof *connection->handshake)))
    return NULL;
  *connection->handshake = (struct handshake){
      .connector = {.key = key_make(connection->key, ""),
                    .hello = {WIRE_MAGIC, WIRE_VERSION, is_encrypted ? HELLO_KEEPS_TLS : 0,
                              .process = self->process, .serial = serial},
                    .needs_tls = is_encrypted,
                    .is_reconnect = connection->is_reconnect,
                    .host_timeout_ms = connection->host_timeout_ms},
      .connection = connection,
      .peer_session = NO_SESSION};
  return &connection->handshake->connector;
}

static void accept_hello(const struct connection *connection, struct session *session) {
  listener_reply(*session, HELLO_ACCEPTED);
  if (connection->kind != CONNECTION_TLS)
    session_end_tls(session);
}

/* ---- The first flow ---- */

static void open_with(struct connection *connection, struct session session, uint64_t serial) {
  end_handshake(connection);
  connection->serial = serial;
  if (connection->state == CONNECTION_CONNECTING)
    connection_open(connection, session);
  else
    session_close(&session);
}

static void fail_handshake(struct connection *connection) {
  const struct connector *connector = &connection->handshake->connector;
  char report[SETTING_TEXT_SIZE];
  int reason = connector->reason;
  enum peer_status status = reason == EHOSTDOWN ? PEER_HOST_LOST : PEER_UNREACHABLE;
  if (connector_found_no_listener(connector))
    status = PEER_ENDED;
  if (connection->kind != CONNECTION_UNIX)
    LOG(LOG_INFO, "a peer cannot be reached (%s)", connector_report(connector, report));
  end_handshake(connection);
  errno = reason;
  if (socket_lacks_resources())
    connection_fail_with_errno(connection, "cannot connect to a peer");
  else
    connection_close(connection, status);
}

static void on_connector_done(struct connector *connector, struct session session) {
  struct handshake *handshake = CONTAINER_OF(connector, struct handshake, connector);
  struct session peer_session = handshake->peer_session;
  if (session.socket >= 0) {
    open_with(handshake->connection, session, connector->hello.serial);
  } else if (peer_session.socket >= 0) {
    handshake->peer_session = NO_SESSION;
    accept_hello(handshake->connection, &peer_session);
    open_with(handshake->connection, peer_session, handshake->peer_serial);
  } else {
    fail_handshake(handshake->connection);
  }
}

static void connect_to_self(struct connection *connection) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0) {
    connection_fail_with_errno(connection, "cannot connect the ranks of this process");
    return;
  }
  connection->first_flow.send_socket = descriptor_own(sockets[1]);
  open_with(connection, (struct session){descriptor_own(sockets[0]), NULL}, 0);
}

void handshake_connect(struct connection *connection, const struct identity *self) {
  static uint64_t last_serial;
  if (connection->process == self->process) {
    connect_to_self(connection);
    return;
  }
  struct connector *connector = begin_handshake(connection, self, self->process + ++last_serial);
  if (!connector) {
    connection_fail_with_errno(connection, "cannot connect to a peer");
    return;
  }
  struct connector_route local = {.unix_name = connection->process, .count = 1};
  connector->route = connection->kind == CONNECTION_UNIX
                         ? local
                         : connector_route_to(&connection->listen_address, self->network);
  connector->done = on_connector_done;
  connector_start(connector, &process_loop);
}

int64_t handshake_unanswered_time(const struct connection *connection) {
  const struct handshake *handshake = connection->handshake;
  if (!handshake || connector_awaits_reply(&handshake->connector))
    return 0;
  return clock_now() - handshake->connector.heard_at;
}

void handshake_accept(struct connection *connection, struct session session,
                      const struct hello *hello, const struct identity *self) {
  struct handshake *handshake = connection->handshake;
  /* An attempt that has not connected may never do so, if a firewall allows only one direction. */
  bool own_attempt_wins = connection->state == CONNECTION_CONNECTING && handshake &&
                          self->process < connection->process &&
                          connector_awaits_reply(&handshake->connector);
  /* The peer may have lost the connection that is still open here. A write then causes a reset,
   * which closes it, and the peer's next attempt is accepted. */
  if (connection->state == CONNECTION_OPEN)
    connection_send(connection, &(struct packet){.kind = PACKET_WAKE}, NULL);
  if (connection->state == CONNECTION_CONNECTING && !own_attempt_wins) {
    accept_hello(connection, &session);
    open_with(connection, session, hello->serial);
  } else if (own_attempt_wins && handshake->peer_session.socket < 0) {
    handshake->peer_session = session;
    handshake->peer_serial = hello->serial;
  } else {
    session_close(&session);
  }
}

/* ---- Extra flows ---- */

static void on_flow_connected(struct connector *connector, struct session session) {
  struct connection *connection = CONTAINER_OF(connector, struct handshake, connector)->connection;
  if (session.socket >= 0 && connection_add_outbound(connection, session) &&
      connection->outbound_count < MAX_FLOWS) {
    connector->hello.rank = connection->outbound_count;
    connector_start(connector, &process_loop);
  } else {
    end_handshake(connection);
  }
}

void handshake_connect_flows(struct connection *connection, const struct identity *self) {
  struct connector *connector = begin_handshake(connection, self, connection->serial);
  if (!connector)
    return;
  connector->route = (struct connector_route){
      .port = connection->listen_address.port, .count = 1, {connection->path.peer.address}};
  connector->hello.flags |= HELLO_EXTRA_FLOW;
  connector->hello.rank = connection->outbound_count;
  connector->done = on_flow_connected;
  connector_start(connector, &process_loop);
}

void handshake_accept_flow(struct connection *connection, struct session session,
                           const struct hello *hello) {
  if (connection->state != CONNECTION_OPEN || hello->serial != connection->serial ||
      hello->rank < 0 || hello->rank >= MAX_FLOWS || connection->inbound[hello->rank]) {
    listener_reply(session, HELLO_ID_USED);
    session_close(&session);
    return;
  }
  accept_hello(connection, &session);
  if (!connection_add_inbound(connection, session, hello->rank))
    connection_fail_with_errno(connection, "cannot add a flow to a connection");
}
