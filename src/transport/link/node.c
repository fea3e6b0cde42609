#include "transport/link/node.h"

#include "bootstrap/lobby.h"
#include "transport/link/handshake.h"

#include <poll.h>
#include <stdlib.h>

#define GOODBYE_TIME (700 * MILLISECOND)
/* Bounds the time that a flood of connections holds the lock. */
#define HANDSHAKE_STEPS 64

enum { LISTENER_UNIX, LISTENER_LOOPBACK, LISTENER_ANYWHERE, LISTENERS };

struct listener {
  struct lobby lobby;
  enum link_kind kind;
  uint16_t port;
};

static struct node {
  struct identity identity;
  const struct link_owner *owner;
  struct reactor handshakes;
  struct watcher watcher; /* on that reactor */
  struct listener listeners[LISTENERS];
  struct list links;
} node = {.links = LIST_INITIALIZER(node.links)};

static void forget_in_child(void) {
  list_init(&node.links);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

struct link *node_find_link(uint64_t peer, enum link_kind kind) {
  LIST_FOR_EACH(struct link, link, &node.links, link) {
    if (link->state != LINK_CLOSED && link->node == peer && link->kind == kind)
      return link;
  }
  return NULL;
}

static struct link *find_or_create_link(uint64_t peer, enum link_kind kind) {
  struct link *link = node_find_link(peer, kind);
  if (link || !(link = calloc(1, sizeof *link)))
    return link;
  link->owner = node.owner;
  link->watcher.socket = link->send_socket = -1;
  link->kind = kind;
  link->state = LINK_DIALING;
  link->node = peer;
  link->bytes_written = 1;
  list_append(&node.links, &link->link);
  return link;
}

struct link *node_link(const struct card *card, enum link_kind kind) {
  struct link *link = find_or_create_link(card->node, kind);
  if (link) {
    link->key = card->key;
    link->endpoint = card->endpoint;
  }
  return link;
}

void node_dial(struct link *link) {
  if (link->state == LINK_DIALING && !link->dial)
    handshake_dial(link, &node.identity, &node.handshakes);
}

static void report_exhaustion(struct lobby *lobby) {
  (void)lobby;
  struct error error;
  error_describe_system(&error, "cannot accept a peer's connection");
  node.owner->broken(NULL, &error);
}

static void admit(struct lobby *lobby, int socket, const struct greeting *greeting) {
  enum link_kind kind = CONTAINER_OF(lobby, struct listener, lobby)->kind;
  struct link *link = find_or_create_link(greeting->process, kind);
  if (link) {
    handshake_answer(link, socket, &node.identity);
  } else {
    descriptor_close(&socket);
    report_exhaustion(lobby);
  }
}

static ecclResult_t start_listener(struct listener *listener, const struct settings *settings,
                                   struct error *error) {
  static const struct lobby_events events = {admit, NULL, report_exhaustion};
  int socket = -1;
  if (listener->kind == LINK_TCP)
    TRY(socket_listen_tcp(listener == &node.listeners[LISTENER_LOOPBACK], settings->ports, &socket,
                          &listener->port, error));
  else
    socket = socket_listen_unix(node.identity.node);
  return lobby_open(&listener->lobby, &node.handshakes, socket, &node.identity.key, &events, error);
}

ecclResult_t node_advertise(enum link_kind kind, const struct settings *settings, struct card *card,
                            struct error *error) {
  struct listener *listener = &node.listeners[LISTENER_UNIX];
  if (kind == LINK_TCP) {
    TRY(endpoint_discover(settings, card->host.network, &card->endpoint, error));
    bool local = endpoint_is_loopback_only(&card->endpoint);
    listener = &node.listeners[local ? LISTENER_LOOPBACK : LISTENER_ANYWHERE];
  }
  if (!listener->lobby.events)
    TRY(start_listener(listener, settings, error));
  if (kind == LINK_TCP)
    card->endpoint.port = listener->port;
  node.identity.network = card->host.network;
  card->node = node.identity.node;
  card->key = node.identity.key;
  return ecclSuccess;
}

static void advance_handshakes(struct watcher *watcher) {
  (void)watcher;
  for (int i = 0; i < HANDSHAKE_STEPS && reactor_step(&node.handshakes, 0); i++) {
  }
}

ecclResult_t node_open(const struct link_owner *owner, struct error *error) {
  node.owner = owner;
  for (int i = 0; i < LISTENERS; i++)
    node.listeners[i] = (struct listener){.kind = i == LISTENER_UNIX ? LINK_UNIX : LINK_TCP};
  TRY(random_fill(&node.identity, sizeof node.identity, error));
  TRY(reactor_open(&node.handshakes, error));
  node.watcher =
      (struct watcher){.socket = node.handshakes.descriptor, .ready = advance_handshakes};
  if (poller_watch(&node.watcher, POLLER_CONTROL, EPOLLIN))
    return ecclSuccess;
  reactor_close(&node.handshakes);
  return error_system(error, "cannot set up polling");
}

static void free_closed_links(void) {
  LIST_FOR_EACH(struct link, link, &node.links, link) {
    if (link->state == LINK_CLOSED && !link->users) {
      handshake_abandon(link);
      list_remove(&link->link);
      free(link);
    }
  }
}

void node_poll(void) {
  poller_dispatch();
  free_closed_links();
}

/* Closing a TCP socket that still receives resets it and discards what it has not sent. So wait for
 * the peer to close, as it does on reading the goodbye. */
static bool must_linger(struct link *link) {
  if (link->state != LINK_OPEN)
    return link->backlog != NULL;
  return !link_is_clear(link) || link->kind == LINK_TCP;
}

void node_say_goodbye(void) {
  LIST_FOR_EACH(struct link, link, &node.links, link) {
    if (link->state == LINK_OPEN || link->backlog)
      link_post(link, &(struct packet){.kind = PACKET_GOODBYE}, NULL);
  }
  for (int i = 0; i < LISTENERS; i++)
    lobby_close(&node.listeners[i].lobby);
  int64_t deadline = clock_now() + GOODBYE_TIME;
  for (;;) {
    int socket = -1;
    bool lingers = false;
    LIST_FOR_EACH(struct link, link, &node.links, link) {
      if (must_linger(link) && clock_now() < deadline) {
        lingers = true;
        socket = link->dial ? node.handshakes.descriptor : link->watcher.socket;
      } else {
        handshake_abandon(link);
        link_close(link, ABSENCE_LEFT);
      }
    }
    if (!lingers)
      return;
    poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 1);
    poller_dispatch();
  }
}

void node_close(void) {
  node_say_goodbye();
  free_closed_links();
  poller_take_socket(&node.watcher);
  reactor_close(&node.handshakes);
  delivery_trim();
}
