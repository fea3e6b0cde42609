/* Tells whether the host at the other end of a TCP connection is still there. Used by
 * net/connection.c and net/connector.c; a watch belongs to the lock or thread of its event loop.
 *
 * It judges by that host's kernel and not by the peer's process, which may be stopped in a
 * debugger. Both kernels send keepalives, so any segment is a sign of life, even while the window
 * is full. TCP_USER_TIMEOUT cannot do this job, because it also fires on a full window. */
#ifndef ECCL_NET_HOST_WATCH_H
#define ECCL_NET_HOST_WATCH_H

#include "net/event_loop.h"
#include "net/socket.h"

struct host_watch {
  struct watcher watcher; /* the timer, and the socket of a probe */
  /* Called once. If `host_answers`, only the connection is beyond use. */
  void (*silent)(struct host_watch *watch, bool host_answers);
  int socket;
  struct socket_end listener; /* for probes; none are made if its port is 0 */
  int timeout_ms;

  uint32_t segments;
  int64_t heard_at;      /* on the connection */
  int64_t silent_since;  /* on the connection and to probes, while an answer was due */
  int64_t probing_since; /* or NEVER */
  int64_t probed_at;
};

/* Has the kernel send keepalives, which also keep a firewall from forgetting the connection, and
 * never give up on the connection by itself. A timeout of 0 means none, here and below. */
void host_watch_keep_alive(int socket, int timeout_ms);
/* How often a silence should be checked. */
int64_t host_watch_interval(int timeout_ms);

/* Takes a watch whose `silent` is set and whose watcher is all zeros or stopped. */
void host_watch_start(struct host_watch *watch, struct event_loop *loop, int socket,
                      struct socket_end listener, int timeout_ms);
/* Does nothing to a watch that is all zeros. */
void host_watch_stop(struct host_watch *watch);

#endif
