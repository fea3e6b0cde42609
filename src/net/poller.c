#include "net/poller.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/system.h"

#include <poll.h>
#include <sys/eventfd.h>

#define EVENTS_PER_DISPATCH 64

static struct poller {
  int sets[POLLER_SETS];
  int watched[POLLER_SETS];
  int interrupter;
  bool sleeping, interrupted;
  const struct poller_source *source;
} poller;

ecclResult_t poller_open(struct error *error) {
  poller = (struct poller){0};
  poller.sets[POLLER_CONTROL] = descriptor_own(epoll_create1(EPOLL_CLOEXEC));
  poller.sets[POLLER_DATA] = descriptor_own(epoll_create1(EPOLL_CLOEXEC));
  poller.interrupter = descriptor_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (poller.sets[POLLER_CONTROL] >= 0 && poller.sets[POLLER_DATA] >= 0 && poller.interrupter >= 0)
    return ecclSuccess;
  poller_close();
  return error_system(error, "cannot set up polling");
}

void poller_close(void) {
  descriptor_close(&poller.sets[POLLER_CONTROL]);
  descriptor_close(&poller.sets[POLLER_DATA]);
  descriptor_close(&poller.interrupter);
}

static void unwatch(struct watcher *watcher) {
  if (!watcher->events)
    return;
  epoll_ctl(poller.sets[watcher->set], EPOLL_CTL_DEL, watcher->socket, NULL);
  poller.watched[watcher->set]--;
  watcher->events = 0;
}

bool poller_watch(struct watcher *watcher, enum poller_set set, uint32_t events) {
  if (watcher->set != set)
    unwatch(watcher);
  if (watcher->events == events)
    return true;
  struct epoll_event wanted = {.events = events, .data.ptr = watcher};
  bool is_new = !watcher->events;
  if (epoll_ctl(poller.sets[set], is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watcher->socket, &wanted))
    return false;
  poller.watched[set] += is_new;
  watcher->set = set;
  watcher->events = events;
  return true;
}

int poller_take_socket(struct watcher *watcher) {
  unwatch(watcher);
  int socket = watcher->socket;
  watcher->socket = -1;
  return socket;
}

void poller_drop(struct watcher *watcher) {
  int socket = poller_take_socket(watcher);
  descriptor_close(&socket);
}

void poller_set_source(const struct poller_source *source) {
  poller.source = source;
  poller_interrupt();
}

void poller_dispatch(void) {
  if (poller.source)
    poller.source->poll();
  for (enum poller_set set = 0; set < POLLER_SETS; set++) {
    struct epoll_event events[EVENTS_PER_DISPATCH];
    int count =
        poller.watched[set] ? epoll_wait(poller.sets[set], events, EVENTS_PER_DISPATCH, 0) : 0;
    for (int i = 0; i < count; i++) {
      struct watcher *watcher = events[i].data.ptr;
      watcher->ready(watcher);
    }
  }
}

bool poller_has_data_sockets(void) {
  return poller.watched[POLLER_DATA] > 0;
}

/* False if the time ran out. */
static bool await_sockets(bool on_data_too, int64_t deadline) {
  struct pollfd polls[] = {{.fd = poller.interrupter, .events = POLLIN},
                           {.fd = poller.sets[POLLER_CONTROL], .events = POLLIN},
                           {.fd = poller.sets[POLLER_DATA], .events = POLLIN}};
  library_unlock();
  int64_t left = deadline - clock_earlier(deadline, clock_now());
  struct timespec timeout = {left / SECOND, left % SECOND};
  int ready = ppoll(polls, ARRAY_LENGTH(polls) - !on_data_too, &timeout, NULL);
  library_lock();
  return ready != 0;
}

void poller_sleep(bool on_data_too, int64_t deadline) {
  poller.sleeping = true;
  int64_t due = 0;
  do
    due = on_data_too && poller.source ? poller.source->prepare_sleep() : NEVER;
  while (!await_sockets(on_data_too, clock_earlier(due, deadline)) && due && due < deadline);
  eventfd_t count = 0;
  if (poller.interrupted)
    eventfd_read(poller.interrupter, &count);
  poller.sleeping = poller.interrupted = false;
}

void poller_interrupt(void) {
  if (poller.sleeping && !poller.interrupted) {
    poller.interrupted = true;
    eventfd_write(poller.interrupter, 1);
  }
}
