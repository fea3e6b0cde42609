/* Accepts connections and checks the token in their hello. Used by net/process.c and the bootstrap;
 * a listener belongs to the lock or thread of its event loop.
 *
 * Anyone can connect, so connections that have yet to send a hello are limited in number and in
 * time, and the oldest is dropped to make room. A real peer sends its hello as soon as it has
 * connected, and its connector tries again if it is dropped all the same. */
#ifndef ECCL_NET_LISTENER_H
#define ECCL_NET_LISTENER_H

#include "net/event_loop.h"
#include "net/hello.h"

#define LISTENER_MAX_PENDING 32
#define LISTENER_HELLO_TIMEOUT (3 * SECOND)

struct listener;

struct listener_events {
  /* Takes over a socket whose hello has the right token, and must reply to it or close it. */
  void (*accepted)(struct listener *listener, int socket, const struct hello *hello);
  /* A hello had the right token but was refused for its version. May be NULL. */
  void (*wrong_version)(struct listener *listener, const struct hello *hello);
  /* This process cannot accept connections, for the reason in errno. */
  void (*accept_failed)(struct listener *listener);
};

struct pending_connection {
  struct watcher watcher; /* has no socket while this slot is free */
  struct listener *listener;
  int64_t deadline;
  size_t received;
  struct hello hello;
};

struct listener {
  const struct listener_events *events; /* NULL while the listener is closed */
  struct secret token;
  bool needs_same_user; /* as well as the token; may be set after listener_open */
  struct watcher acceptor;
  bool is_paused;
  struct pending_connection pending[LISTENER_MAX_PENDING];
};

/* Takes over `listen_socket`, even when it fails. A socket of -1 fails with the reason in errno. */
ecclResult_t listener_open(struct listener *listener, struct event_loop *loop, int listen_socket,
                           const struct secret *token, const struct listener_events *events,
                           struct error *error);
/* Does nothing to a listener that is closed or all zeros. */
void listener_close(struct listener *listener);
/* Takes over `listen_socket` and closes the old socket, which resets the connections in its queue.
 */
void listener_replace_socket(struct listener *listener, int listen_socket);
/* While the listener is paused, new connections wait in the kernel's queue. */
void listener_pause(struct listener *listener, bool is_paused);

/* Replies to a hello. If that fails, the next read from the socket fails too. */
void listener_reply(int socket, enum hello_status status);

#endif
