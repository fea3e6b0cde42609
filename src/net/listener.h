/* A listener, and the connections to it that have yet to prove its token. These strangers get a
 * few seats for a short time, and the oldest makes way for a newcomer. A peer greets as soon as it
 * has connected, so it rarely needs a seat, and its dialer comes back if it loses one. */
#ifndef ECCL_NET_LISTENER_H
#define ECCL_NET_LISTENER_H

#include "net/event_loop.h"
#include "net/hello.h"

#define LISTENER_MAX_PENDING 32
#define LISTENER_HELLO_TIMEOUT (3 * SECOND)

struct listener;

struct listener_events {
  /* Takes over a socket that has proved the token, and answers it or closes it. */
  void (*accepted)(struct listener *listener, int socket, const struct hello *hello);
  /* A holder of the token was turned away for its version. May be NULL. */
  void (*wrong_version)(struct listener *listener, const struct hello *hello);
  /* This process cannot accept connections, for the reason in errno. */
  void (*accept_failed)(struct listener *listener);
};

struct pending_connection {
  struct watcher watcher; /* without a socket while the seat is free */
  struct listener *listener;
  int64_t deadline;
  size_t received;
  struct hello hello;
};

struct listener {
  const struct listener_events *events; /* NULL while it is closed */
  struct secret token;
  bool needs_same_user; /* as well as the token; may be set after listener_open */
  struct watcher acceptor;
  bool is_paused;
  struct pending_connection pending[LISTENER_MAX_PENDING];
};

/* Takes over `listener`, even when it fails. */
ecclResult_t listener_open(struct listener *listener, struct event_loop *loop, int listen_socket,
                           const struct secret *token, const struct listener_events *events,
                           struct error *error);
/* Does nothing to a lobby that is closed or all zeros. */
void listener_close(struct listener *listener);
/* While it is full, callers wait in the kernel's queue. */
void listener_pause(struct listener *listener, bool is_paused);

/* A failure shows when the socket is next read. */
void listener_reply(int socket, enum hello_status status);

#endif
