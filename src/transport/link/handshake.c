#include "transport/link/handshake.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* Also the welcome, in which the key is zeros. */
struct greeting {
  uint32_t magic, version;
  uint64_t from, to;
  struct secret key;
};

static bool send_greeting(const struct link *link, const struct identity *self,
                          const struct secret *key) {
  struct greeting greeting = {WIRE_MAGIC, WIRE_VERSION, self->node, link->node, *key};
  return send(link->watcher.socket, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting;
}

enum heard { HEARD_NOTHING_YET, HEARD_GREETING, HEARD_JUNK };

static enum heard hear_greeting(struct link *link, const struct identity *self,
                                struct greeting *greeting) {
  ssize_t got =
      recv(link->watcher.socket, link->staging + link->staged, sizeof *greeting - link->staged, 0);
  if (got <= 0)
    return got < 0 && socket_would_block() ? HEARD_NOTHING_YET : HEARD_JUNK;
  link->staged += (size_t)got;
  if (link->staged < sizeof *greeting)
    return HEARD_NOTHING_YET;
  link->staged = 0;
  memcpy(greeting, link->staging, sizeof *greeting);
  bool is_ours = greeting->magic == WIRE_MAGIC && greeting->version == WIRE_VERSION &&
                 greeting->to == self->node;
  return is_ours ? HEARD_GREETING : HEARD_JUNK;
}

static void dial_next_address(struct link *link, const struct identity *self) {
  poller_drop(&link->watcher);
  link->state = LINK_DIALING;
  link->staged = 0;
  link->attempt++;
  handshake_dial(link, self);
}

static void await(struct link *link, enum link_state state, uint32_t events) {
  link->state = state;
  if (!poller_watch(&link->watcher, POLLER_CONTROL, events))
    link_break(link, "cannot watch a connection");
}

static void greet(struct link *link, const struct identity *self) {
  if (socket_connected(link->watcher.socket) && send_greeting(link, self, &link->key))
    await(link, LINK_GREETING, EPOLLIN);
  else if (socket_would_block())
    await(link, LINK_DIALING, EPOLLOUT);
  else
    dial_next_address(link, self);
}

static void dial_self(struct link *link) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) < 0) {
    link_break(link, "cannot connect the ranks of this process");
    return;
  }
  link->watcher.socket = descriptor_own(sockets[0]);
  link->send_socket = descriptor_own(sockets[1]);
  link_open(link);
}

void handshake_dial(struct link *link, const struct identity *self) {
  struct address address;
  if (link->node == self->node) {
    dial_self(link);
    return;
  }
  if (link->kind == LINK_UNIX && link->attempt == 0) {
    link->watcher.socket = socket_connect_unix(link->node);
  } else if (link->kind == LINK_TCP &&
             endpoint_candidate(&link->endpoint, self->network, link->attempt, &address)) {
    link->watcher.socket = socket_connect_tcp(&address, link->endpoint.port);
  } else {
    link_close(link, ABSENCE_UNREACHABLE);
    return;
  }
  if (link->watcher.socket >= 0)
    greet(link, self);
  else if (socket_lacks_resources())
    link_break(link, "cannot connect to a peer");
  else if (errno != EAGAIN)
    dial_next_address(link, self);
}

bool handshake_advance(struct link *link, const struct identity *self) {
  if (link->watcher.socket < 0)
    return false;
  if (link->state == LINK_DIALING) {
    greet(link, self);
    return false;
  }
  struct greeting greeting;
  enum heard heard = hear_greeting(link, self, &greeting);
  if (heard == HEARD_NOTHING_YET)
    return false;
  if (link->state == LINK_GREETING) {
    if (heard == HEARD_GREETING && greeting.from == link->node)
      link_open(link);
    else
      dial_next_address(link, self);
    return false;
  }
  if (link->state == LINK_STRANGER && heard == HEARD_GREETING &&
      secret_equal(&greeting.key, &self->key)) {
    link->node = greeting.from;
    return true;
  }
  link_close(link, ABSENCE_UNREACHABLE);
  return false;
}

void handshake_answer(struct link *stranger, struct link *existing, const struct identity *self) {
  if (existing && (existing->state == LINK_OPEN || self->node < stranger->node)) {
    stranger->state = LINK_PARKED;
    return;
  }
  if (!send_greeting(stranger, self, &(struct secret){{0}})) {
    link_close(stranger, ABSENCE_UNREACHABLE);
    return;
  }
  if (!existing) {
    link_open(stranger);
    return;
  }
  /* Channels already point at the existing link, so it takes over the socket. */
  poller_drop(&existing->watcher);
  existing->staged = 0;
  existing->watcher.socket = poller_take_socket(&stranger->watcher);
  link_close(stranger, ABSENCE_UNREACHABLE);
  link_open(existing);
}
