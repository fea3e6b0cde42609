/* Accepts connections and authenticates them; see net/hello.h. Used by net/process.c and the
 * bootstrap; a listener belongs to the lock or thread of its event loop.
 *
 * Anyone can connect, so connections that have yet to send a hello are limited in number and in
 * time, and the oldest that has not shown the key is dropped to make room. A real peer shows it as
 * soon as it has connected, and its connector tries again if it is dropped all the same. */
#ifndef ECCL_NET_LISTENER_H
#define ECCL_NET_LISTENER_H

#include "net/event_loop.h"
#include "net/hello.h"
#include "net/session.h"

#define LISTENER_MAX_PENDING 32
#define LISTENER_HELLO_TIMEOUT (3 * SECOND)

struct listener;

struct listener_events {
  /* Takes over a session whose hello is authentic, and must reply to it or close it. */
  void (*accepted)(struct listener *listener, struct session session, const struct hello *hello);
  /* This process cannot accept connections, for the reason in errno. */
  void (*accept_failed)(struct listener *listener);
  /* An authentic hello was refused for its version. May be NULL. */
  void (*wrong_version)(struct listener *listener, const struct hello *hello);
  /* A hello with HELLO_REPORTS_NO_TLS had the listener's `job_tag`. May be NULL. */
  void (*no_tls)(struct listener *listener, const struct hello *hello);
};

enum pending_state { PENDING_SILENT, PENDING_HANDSHAKE, PENDING_HELLO };

struct pending_connection {
  struct watcher watcher; /* has no socket while this slot is free */
  struct listener *listener;
  enum pending_state state;
  struct tls *tls;
  int64_t deadline;
  size_t received;
  struct hello hello;
};

struct listener {
  const struct listener_events *events; /* NULL while the listener is closed */
  struct key key;
  /* These two may be set after listener_open. */
  bool needs_same_user; /* as well as the key */
  uint64_t job_tag;     /* no secret, but unknown to those who can only reach the port */

  struct watcher acceptor;
  bool is_paused;
  bool is_full; /* of connections that have shown the key, so the next waits for one of them */
  struct pending_connection pending[LISTENER_MAX_PENDING];
};

/* Takes over `listen_socket`, even when it fails. A socket of -1 fails with the reason in errno. */
ecclResult_t listener_open(struct listener *listener, struct event_loop *loop, int listen_socket,
                           const struct key *key, const struct listener_events *events,
                           struct error *error);
/* Does nothing to a listener that is closed or all zeros. */
void listener_close(struct listener *listener);
/* Takes over `listen_socket` and closes the old socket, which resets the connections in its queue.
 */
void listener_replace_socket(struct listener *listener, int listen_socket);
/* While the listener is paused, new connections wait in the kernel's queue. */
void listener_pause(struct listener *listener, bool is_paused);

/* Replies to a hello. If that fails, the next read from the socket fails too. */
void listener_reply(struct session session, enum hello_status status);

#endif
