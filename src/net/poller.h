/* The process's sockets, and the one place where a thread sleeps on them. Called with the library
 * lock. */
#ifndef ECCL_NET_POLLER_H
#define ECCL_NET_POLLER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

/* Data sockets are kept apart, so that a thread that polls one does not have every packet wake the
 * sleeping thread too. */
enum poller_set { POLLER_CONTROL, POLLER_DATA, POLLER_SETS };

struct watcher {
  int socket;
  void (*ready)(struct watcher *watcher); /* may also be called when it is not */
  enum poller_set set;
  uint32_t events; /* 0 while it is not watched */
};

ecclResult_t poller_open(struct error *error);
void poller_close(void);

/* Replaces what the watcher waited for. Sets errno when it fails. */
bool poller_watch(struct watcher *watcher, enum poller_set set, uint32_t events);
/* Stops watching and closes the socket. The watcher must outlive a dispatch that is under way. */
void poller_drop(struct watcher *watcher);
/* As poller_drop, but returns the socket open. */
int poller_take_socket(struct watcher *watcher);

/* Data that moves only when it is asked to, and may have no socket to announce it. */
struct poller_source {
  void (*poll)(void);
  /* Called before a sleep on the data sockets. Returns when to call it again, or 0 if data has come
   * and there must be no sleep. */
  int64_t (*prepare_sleep)(void);
};

/* NULL for none. */
void poller_set_source(const struct poller_source *source);

/* Calls the watchers that are ready, and the source. */
void poller_dispatch(void);
bool poller_has_data_sockets(void);

/* Releases the lock until a socket is ready, poller_interrupt or the deadline. For one thread. */
void poller_sleep(bool on_data_too, int64_t deadline);
void poller_interrupt(void);

#endif
