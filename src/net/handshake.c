#include "net/handshake.h"

#include "net/connector.h"
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

struct dial {
  struct dialer dialer;
  struct link *link;
  int parked; /* the peer's own connection, which waits in case this dial fails */
};

static void end_dial(struct link *link) {
  if (!link->dial)
    return;
  dialer_stop(&link->dial->dialer);
  descriptor_close(&link->dial->parked);
  free(link->dial);
  link->dial = NULL;
}

void handshake_abandon(struct link *link) {
  if (link->dial)
    dialer_leave_note(&link->dial->dialer, &(struct packet){.kind = PACKET_GOODBYE},
                      sizeof(struct packet));
  end_dial(link);
}

static void open_on(struct link *link, int socket) {
  end_dial(link);
  if (link->state != LINK_DIALING) {
    descriptor_close(&socket);
    return;
  }
  link->watcher.socket = socket;
  link_open(link);
}

static void welcome(struct link *link, int socket) {
  lobby_answer(socket, REPLY_WELCOME);
  open_on(link, socket);
}

static void fail_dial(struct link *link) {
  const struct dialer *dialer = &link->dial->dialer;
  char report[SETTING_TEXT_SIZE];
  int reason = dialer->reason;
  bool has_ended = dialer_found_no_listener(dialer);
  if (link->kind == LINK_TCP)
    LOG(LOG_INFO, "a peer cannot be reached (%s)", dialer_report(dialer, report));
  end_dial(link);
  errno = reason;
  if (socket_lacks_resources())
    link_break(link, "cannot connect to a peer");
  else
    link_close(link, has_ended ? ABSENCE_ENDED : ABSENCE_UNREACHABLE);
}

static void finish_dial(struct dialer *dialer, int socket) {
  struct dial *dial = CONTAINER_OF(dialer, struct dial, dialer);
  int parked = dial->parked;
  if (socket >= 0) {
    open_on(dial->link, socket);
  } else if (parked >= 0) {
    dial->parked = -1;
    welcome(dial->link, parked);
  } else {
    fail_dial(dial->link);
  }
}

static void dial_self(struct link *link) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0) {
    link_break(link, "cannot connect the ranks of this process");
    return;
  }
  link->send_socket = descriptor_own(sockets[1]);
  open_on(link, descriptor_own(sockets[0]));
}

void handshake_dial(struct link *link, const struct identity *self, struct reactor *reactor) {
  if (link->node == self->node) {
    dial_self(link);
    return;
  }
  if (!(link->dial = malloc(sizeof *link->dial))) {
    link_break(link, "cannot connect to a peer");
    return;
  }
  struct dial_route local = {.unix_name = link->node, .count = 1};
  *link->dial = (struct dial){
      .dialer = {.route =
                     link->kind == LINK_UNIX ? local : route_to(&link->endpoint, self->network),
                 .greeting = {{WIRE_MAGIC, WIRE_VERSION, link->key}, .process = self->node},
                 .done = finish_dial},
      .link = link,
      .parked = -1};
  dialer_start(&link->dial->dialer, reactor);
}

void handshake_answer(struct link *link, int socket, const struct identity *self) {
  struct dial *dial = link->dial;
  /* A dial that has not got through may never, as when the network passes calls one way only. */
  bool own_dial_wins = dial && self->node < link->node && dialer_has_greeted(&dial->dialer);
  /* The peer may have lost the connection that is still open here. Writing to it draws a reset,
   * after which the peer's next try is welcome. */
  if (link->state == LINK_OPEN)
    link_post(link, &(struct packet){.kind = PACKET_WAKE}, NULL);
  if (link->state == LINK_DIALING && !own_dial_wins)
    welcome(link, socket);
  else if (own_dial_wins && dial->parked < 0)
    dial->parked = socket;
  else
    descriptor_close(&socket);
}
