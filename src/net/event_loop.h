/* An event loop over sockets and timers.
 *
 * `process_loop` serves the process's connections and libfabric, and belongs to the library lock.
 * core/progress.c drives it. A bootstrap root or client has a loop of its own, which belongs to the
 * thread that runs it. */
#ifndef ECCL_NET_EVENT_LOOP_H
#define ECCL_NET_EVENT_LOOP_H

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

#include <sys/epoll.h>

#define EVENTS_PER_DISPATCH 64

/* `process_loop` keeps its data sockets in an epoll set of their own. While another thread polls
 * them, the progress thread sleeps on the control set alone, so that packets do not wake it. */
enum watcher_set { WATCHER_CONTROL, WATCHER_DATA, WATCHER_SETS };

/* A socket, a timer, or both. */
struct watcher {
  struct event_loop *loop;
  /* Called while the socket is ready, and once when the timer is due. It may close and free any
   * watcher. It must cope with a socket that turns out not to be ready. */
  void (*ready)(struct watcher *watcher);
  /* The owner may set these two while the socket is not watched. */
  int socket;
  enum watcher_set set;

  uint32_t events; /* 0 while the socket is not watched */
  int64_t due;     /* NEVER while the timer is off */
  struct list timer_link;
};

struct event_loop {
  int sets[WATCHER_SETS]; /* epoll descriptors */
  int watched[WATCHER_SETS];
  struct list timers; /* the earliest first */
  /* What epoll has reported and the current dispatch has yet to handle. */
  struct epoll_event batch[EVENTS_PER_DISPATCH];
  int batch_count;
};

ecclResult_t event_loop_open(struct event_loop *loop, struct error *error);
/* The owners of its watchers close their sockets first. */
void event_loop_close(struct event_loop *loop);
/* Waits until a watcher is ready or the deadline has come, and calls the watchers that are ready.
 * Returns whether there were any. Not for `process_loop`. */
bool event_loop_step(struct event_loop *loop, int64_t deadline);

/* The watcher starts in the control set, with no socket and its timer off. */
void watcher_init(struct watcher *watcher, struct event_loop *loop,
                  void (*ready)(struct watcher *watcher));
/* Replaces the epoll events to wait for; 0 means none. Sets errno if it fails. */
bool watcher_watch(struct watcher *watcher, uint32_t events);
/* Replaces the time at which the timer is due. */
void watcher_schedule(struct watcher *watcher, int64_t due);
/* Stops the watcher, which may be all zeros, and returns its socket still open. */
int watcher_take_socket(struct watcher *watcher);
/* Stops the watcher and closes its socket, if it has one. */
void watcher_close(struct watcher *watcher);

/* ---- The process's loop ---- */

extern struct event_loop process_loop;

/* A source of data that moves only when it is polled, and may have no socket that announces it. */
struct event_source {
  void (*poll)(void);
  /* Called before a sleep on the data sockets. Returns when to call it again, or 0 if data has
   * arrived and there must be no sleep. */
  int64_t (*prepare_sleep)(void);
};

ecclResult_t process_loop_open(struct error *error);
void process_loop_close(void);
/* NULL removes the source. */
void process_loop_set_source(const struct event_source *source);
bool process_loop_has_data_sockets(void);

/* Polls the source and calls the watchers that are ready. It does not wait. */
void process_loop_dispatch(void);
/* Releases the library lock until a watcher is ready, the deadline comes, or another thread calls
 * process_loop_interrupt. Only one thread may sleep. */
void process_loop_sleep(bool on_data_too, int64_t deadline);
/* If the thread is not asleep, this prevents its next sleep, because it may have looked for work
 * before the caller added some, and released the lock since. */
void process_loop_interrupt(void);
/* The same, unless that thread has left the data sockets to another. */
void process_loop_note_data(void);
/* For that thread, just before it looks for work. */
void process_loop_forget_interrupt(void);

#endif
