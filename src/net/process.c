#include "net/process.h"

#include "net/handshake.h"
#include "net/listener.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define GOODBYE_TIME (700 * MILLISECOND)
/* Bounds the time that a flood of connections holds the lock. */
#define HANDSHAKE_STEPS 64

static struct node {
  struct identity identity;
  const struct link_owner *owner;
  struct reactor handshakes;
  struct watcher watcher; /* on that reactor */
  struct lobby listeners[LINK_KINDS];
  uint16_t port;
  bool is_public; /* the TCP listener is on every interface */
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
  enum link_kind kind = (enum link_kind)(lobby - node.listeners);
  struct link *link = find_or_create_link(greeting->process, kind);
  if (link) {
    handshake_answer(link, socket, &node.identity);
  } else {
    descriptor_close(&socket);
    report_exhaustion(lobby);
  }
}

static ecclResult_t start_listener(enum link_kind kind, bool is_public,
                                   const struct settings *settings, struct error *error) {
  static const struct lobby_events events = {admit, NULL, report_exhaustion};
  int socket = -1;
  if (kind == LINK_TCP)
    TRY(socket_listen_tcp(!is_public, settings->ports, &socket, &node.port, error));
  else
    socket = socket_listen_unix(node.identity.node);
  TRY(lobby_open(&node.listeners[kind], &node.handshakes, socket, &node.identity.key, &events,
                 error));
  node.is_public |= is_public;
  return ecclSuccess;
}

/* Callers in the old listener's queue are reset, and try again. */
static ecclResult_t move_listener(bool is_public, struct error *error) {
  struct lobby *lobby = &node.listeners[LINK_TCP];
  if (node.is_public == is_public || !lobby->events)
    return ecclSuccess;
  int socket = socket_listen_again(lobby->door.socket, !is_public, node.port);
  if (socket < 0)
    return error_system(error, "cannot listen on port %d of %s", node.port,
                        is_public ? "every interface" : "loopback");
  trigger_drop(&lobby->door);
  lobby->door.socket = socket;
  lobby_set_full(lobby, false);
  node.is_public = is_public;
  return ecclSuccess;
}

ecclResult_t node_confine_to_host(struct error *error) {
  return move_listener(false, error);
}

ecclResult_t node_advertise(enum link_kind kind, bool admits_other_hosts,
                            const struct settings *settings, struct card *card,
                            struct error *error) {
  bool is_public = false;
  if (kind == LINK_TCP) {
    TRY(endpoint_discover(settings, card->host.network, &card->endpoint, error));
    is_public = admits_other_hosts && !endpoint_is_loopback_only(&card->endpoint);
  }
  if (!node.listeners[kind].events)
    TRY(start_listener(kind, is_public, settings, error));
  else if (is_public)
    TRY(move_listener(true, error));
  if (kind == LINK_TCP)
    card->endpoint.port = node.port;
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
  memset(node.listeners, 0, sizeof node.listeners);
  node.is_public = false;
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
  for (int i = 0; i < LINK_KINDS; i++)
    lobby_close(&node.listeners[i]);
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
