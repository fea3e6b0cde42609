#include "transport/link/node.h"

#include "base/clock.h"
#include "transport/link/handshake.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#define GOODBYE_TIME (700 * MILLISECOND)

enum { LISTENER_UNIX, LISTENER_LOOPBACK, LISTENER_ANYWHERE, LISTENERS };

struct listener {
  struct watcher watcher;
  enum link_kind kind;
  uint16_t port;
};

static struct node {
  struct identity identity;
  const struct link_owner *owner;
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
    bool leads_to_peer =
        link->state == LINK_DIALING || link->state == LINK_GREETING || link->state == LINK_OPEN;
    if (leads_to_peer && link->node == peer && link->kind == kind)
      return link;
  }
  return NULL;
}

static void advance_handshake(struct watcher *watcher) {
  struct link *link = CONTAINER_OF(watcher, struct link, watcher);
  if (handshake_advance(link, &node.identity))
    handshake_answer(link, node_find_link(link->node, link->kind), &node.identity);
}

static struct link *create_link(enum link_kind kind, enum link_state state) {
  struct link *link = calloc(1, sizeof *link);
  if (!link)
    return NULL;
  link->owner = node.owner;
  link->watcher = (struct watcher){.socket = -1, .ready = advance_handshake};
  link->send_socket = -1;
  link->kind = kind;
  link->state = state;
  link->bytes_written = 1;
  list_append(&node.links, &link->link);
  return link;
}

struct link *node_link(const struct card *card, enum link_kind kind) {
  struct link *link = node_find_link(card->node, kind);
  if (!link && (link = create_link(kind, LINK_DIALING))) {
    link->node = card->node;
    link->key = card->key;
    link->endpoint = card->endpoint;
  }
  return link;
}

void node_dial(struct link *link) {
  if (link->state == LINK_DIALING && link->watcher.socket < 0)
    handshake_dial(link, &node.identity);
}

static void accept_strangers(struct watcher *watcher) {
  const struct listener *listener = CONTAINER_OF(watcher, struct listener, watcher);
  int socket = -1;
  while ((socket = socket_accept(watcher->socket)) >= 0) {
    struct link *link = create_link(listener->kind, LINK_STRANGER);
    if (!link) {
      descriptor_close(&socket);
      break;
    }
    link->watcher.socket = socket;
    if (poller_watch(&link->watcher, POLLER_CONTROL, EPOLLIN))
      advance_handshake(&link->watcher);
    else
      link_close(link, ABSENCE_UNREACHABLE);
  }
  if (socket_lacks_resources()) {
    struct error error;
    error_describe_system(&error, "cannot accept a peer's connection");
    node.owner->broken(NULL, &error);
  }
}

static ecclResult_t start_listener(struct listener *listener, const struct settings *settings,
                                   struct error *error) {
  int *socket = &listener->watcher.socket;
  if (listener->kind == LINK_TCP)
    TRY(socket_listen_tcp(listener == &node.listeners[LISTENER_LOOPBACK], settings->ports, socket,
                          &listener->port, error));
  else
    *socket = socket_listen_unix(node.identity.node);
  /* Edge-triggered, so that a connection that cannot be accepted does not keep a core busy. */
  if (*socket >= 0 && poller_watch(&listener->watcher, POLLER_CONTROL, EPOLLIN | EPOLLET))
    return ecclSuccess;
  descriptor_close(socket);
  return error_system(error, "cannot listen for peers");
}

ecclResult_t node_advertise(enum link_kind kind, const struct settings *settings, struct card *card,
                            struct error *error) {
  struct listener *listener = &node.listeners[LISTENER_UNIX];
  if (kind == LINK_TCP) {
    TRY(endpoint_discover(settings, card->host.network, &card->endpoint, error));
    bool local = endpoint_is_loopback_only(&card->endpoint);
    listener = &node.listeners[local ? LISTENER_LOOPBACK : LISTENER_ANYWHERE];
  }
  if (listener->watcher.socket < 0)
    TRY(start_listener(listener, settings, error));
  if (kind == LINK_TCP)
    card->endpoint.port = listener->port;
  node.identity.network = card->host.network;
  card->node = node.identity.node;
  card->key = node.identity.key;
  return ecclSuccess;
}

ecclResult_t node_open(const struct link_owner *owner, struct error *error) {
  node.owner = owner;
  for (int i = 0; i < LISTENERS; i++)
    node.listeners[i] = (struct listener){.watcher = {.socket = -1, .ready = accept_strangers},
                                          .kind = i == LISTENER_UNIX ? LINK_UNIX : LINK_TCP};
  return random_fill(&node.identity, sizeof node.identity, error);
}

static void free_closed_links(void) {
  LIST_FOR_EACH(struct link, link, &node.links, link) {
    if (link->state == LINK_CLOSED && !link->users) {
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
    poller_drop(&node.listeners[i].watcher);
  int64_t deadline = clock_now() + GOODBYE_TIME;
  for (;;) {
    int socket = -1;
    bool lingers = false;
    LIST_FOR_EACH(struct link, link, &node.links, link) {
      if (must_linger(link) && clock_now() < deadline) {
        lingers = true;
        socket = link->watcher.socket;
      } else {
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
  delivery_trim();
}
