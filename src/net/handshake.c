#include "net/handshake.h"

#include "net/connector.h"
#include "net/listener.h"
#include "net/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

struct handshake {
  struct connector connector;
  struct connection *connection;
  int peer_socket; /* a socket that the peer opened, kept in case this side's attempt fails */
};

static void end_handshake(struct connection *connection) {
  if (!connection->handshake)
    return;
  connector_stop(&connection->handshake->connector);
  descriptor_close(&connection->handshake->peer_socket);
  free(connection->handshake);
  connection->handshake = NULL;
}

void handshake_cancel(struct connection *connection) {
  if (connection->handshake)
    connector_send_after_hello(&connection->handshake->connector,
                               &(struct packet){.kind = PACKET_DISCONNECT}, sizeof(struct packet));
  end_handshake(connection);
}

static void open_with_socket(struct connection *connection, int socket) {
  end_handshake(connection);
  if (connection->state != CONNECTION_CONNECTING) {
    descriptor_close(&socket);
    return;
  }
  connection->watcher.socket = socket;
  connection_open(connection);
}

static void accept_socket(struct connection *connection, int socket) {
  listener_reply(socket, HELLO_ACCEPTED);
  open_with_socket(connection, socket);
}

static void fail_handshake(struct connection *connection) {
  const struct connector *connector = &connection->handshake->connector;
  char report[SETTING_TEXT_SIZE];
  int reason = connector->reason;
  bool has_ended = connector_found_no_listener(connector);
  if (connection->kind == CONNECTION_TCP)
    LOG(LOG_INFO, "a peer cannot be reached (%s)", connector_report(connector, report));
  end_handshake(connection);
  errno = reason;
  if (socket_lacks_resources())
    connection_fail_with_errno(connection, "cannot connect to a peer");
  else
    connection_close(connection, has_ended ? PEER_ENDED : PEER_UNREACHABLE);
}

static void on_connector_done(struct connector *connector, int socket) {
  struct handshake *handshake = CONTAINER_OF(connector, struct handshake, connector);
  int peer_socket = handshake->peer_socket;
  if (socket >= 0) {
    open_with_socket(handshake->connection, socket);
  } else if (peer_socket >= 0) {
    handshake->peer_socket = -1;
    accept_socket(handshake->connection, peer_socket);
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
  connection->send_socket = descriptor_own(sockets[1]);
  open_with_socket(connection, descriptor_own(sockets[0]));
}

void handshake_connect(struct connection *connection, const struct identity *self) {
  if (connection->process == self->process) {
    connect_to_self(connection);
    return;
  }
  if (!(connection->handshake = malloc(sizeof *connection->handshake))) {
    connection_fail_with_errno(connection, "cannot connect to a peer");
    return;
  }
  struct connector_route local = {.unix_name = connection->process, .count = 1};
  *connection->handshake = (struct handshake){
      .connector = {.route = connection->kind == CONNECTION_UNIX
                                 ? local
                                 : connector_route_to(&connection->listen_address, self->network),
                    .hello = {{WIRE_MAGIC, WIRE_VERSION, connection->key},
                              .process = self->process},
                    .done = on_connector_done},
      .connection = connection,
      .peer_socket = -1};
  connector_start(&connection->handshake->connector, &process_loop);
}

void handshake_accept(struct connection *connection, int socket, const struct identity *self) {
  struct handshake *handshake = connection->handshake;
  /* An attempt that has not connected may never do so, if a firewall allows only one direction. */
  bool own_attempt_wins = handshake && self->process < connection->process &&
                          connector_awaits_reply(&handshake->connector);
  /* The peer may have lost the connection that is still open here. A write then causes a reset,
   * which closes it, and the peer's next attempt is accepted. */
  if (connection->state == CONNECTION_OPEN)
    connection_send(connection, &(struct packet){.kind = PACKET_WAKE}, NULL);
  if (connection->state == CONNECTION_CONNECTING && !own_attempt_wins)
    accept_socket(connection, socket);
  else if (own_attempt_wins && handshake->peer_socket < 0)
    handshake->peer_socket = socket;
  else
    descriptor_close(&socket);
}
