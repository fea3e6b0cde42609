#include "net/handshake.h"

#include "net/connector.h"
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

struct dial {
  struct connector connector;
  struct connection *connection;
  int parked; /* the peer's own connection, which waits in case this dial fails */
};

static void end_dial(struct connection *connection) {
  if (!connection->dial)
    return;
  connector_stop(&connection->dial->connector);
  descriptor_close(&connection->dial->parked);
  free(connection->dial);
  connection->dial = NULL;
}

void handshake_abandon(struct connection *connection) {
  if (connection->dial)
    connector_leave_note(&connection->dial->connector, &(struct packet){.kind = PACKET_GOODBYE},
                         sizeof(struct packet));
  end_dial(connection);
}

static void open_on(struct connection *connection, int socket) {
  end_dial(connection);
  if (connection->state != CONNECTION_CONNECTING) {
    descriptor_close(&socket);
    return;
  }
  connection->watcher.socket = socket;
  connection_open(connection);
}

static void welcome(struct connection *connection, int socket) {
  listener_answer(socket, REPLY_WELCOME);
  open_on(connection, socket);
}

static void fail_dial(struct connection *connection) {
  const struct connector *connector = &connection->dial->connector;
  char report[SETTING_TEXT_SIZE];
  int reason = connector->reason;
  bool has_ended = connector_found_no_listener(connector);
  if (connection->kind == CONNECTION_TCP)
    LOG(LOG_INFO, "a peer cannot be reached (%s)", connector_report(connector, report));
  end_dial(connection);
  errno = reason;
  if (socket_lacks_resources())
    connection_break(connection, "cannot connect to a peer");
  else
    connection_close(connection, has_ended ? PEER_ENDED : PEER_UNREACHABLE);
}

static void finish_dial(struct connector *connector, int socket) {
  struct dial *dial = CONTAINER_OF(connector, struct dial, connector);
  int parked = dial->parked;
  if (socket >= 0) {
    open_on(dial->connection, socket);
  } else if (parked >= 0) {
    dial->parked = -1;
    welcome(dial->connection, parked);
  } else {
    fail_dial(dial->connection);
  }
}

static void dial_self(struct connection *connection) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0) {
    connection_break(connection, "cannot connect the ranks of this process");
    return;
  }
  connection->send_socket = descriptor_own(sockets[1]);
  open_on(connection, descriptor_own(sockets[0]));
}

void handshake_dial(struct connection *connection, const struct identity *self,
                    struct reactor *reactor) {
  if (connection->process == self->process) {
    dial_self(connection);
    return;
  }
  if (!(connection->dial = malloc(sizeof *connection->dial))) {
    connection_break(connection, "cannot connect to a peer");
    return;
  }
  struct dial_route local = {.unix_name = connection->process, .count = 1};
  *connection->dial = (struct dial){
      .connector = {.route = connection->kind == CONNECTION_UNIX
                                 ? local
                                 : route_to(&connection->listen_address, self->network),
                    .hello = {{WIRE_MAGIC, WIRE_VERSION, connection->key},
                              .process = self->process},
                    .done = finish_dial},
      .connection = connection,
      .parked = -1};
  connector_start(&connection->dial->connector, reactor);
}

void handshake_answer(struct connection *connection, int socket, const struct identity *self) {
  struct dial *dial = connection->dial;
  /* A dial that has not got through may never, as when the network passes calls one way only. */
  bool own_dial_wins =
      dial && self->process < connection->process && connector_has_greeted(&dial->connector);
  /* The peer may have lost the connection that is still open here. Writing to it draws a reset,
   * after which the peer's next try is welcome. */
  if (connection->state == CONNECTION_OPEN)
    connection_send(connection, &(struct packet){.kind = PACKET_WAKE}, NULL);
  if (connection->state == CONNECTION_CONNECTING && !own_dial_wins)
    welcome(connection, socket);
  else if (own_dial_wins && dial->parked < 0)
    dial->parked = socket;
  else
    descriptor_close(&socket);
}
