#include "net/event_loop.h"

#include "base/lock.h"
#include "base/system.h"

#include <poll.h>
#include <sys/eventfd.h>

struct event_loop process_loop;

/* What only `process_loop` has. */
static struct {
  const struct event_source *source;
  int wakeup; /* an eventfd */
  bool is_sleeping, sleeps_on_data, is_interrupted;
} process;

/* ---- Watchers ---- */

void watcher_init(struct watcher *watcher, struct event_loop *loop,
                  void (*ready)(struct watcher *watcher)) {
  *watcher = (struct watcher){.loop = loop, .ready = ready, .socket = -1, .due = NEVER};
  list_init(&watcher->timer_link);
}

static void unwatch(struct watcher *watcher) {
  struct event_loop *loop = watcher->loop;
  epoll_ctl(loop->sets[watcher->set], EPOLL_CTL_DEL, watcher->socket, NULL);
  loop->watched[watcher->set]--;
  watcher->events = 0;
  /* The owner may free the watcher before the current dispatch gets to it. */
  for (int i = 0; i < loop->batch_count; i++)
    if (loop->batch[i].data.ptr == watcher)
      loop->batch[i].data.ptr = NULL;
}

bool watcher_watch(struct watcher *watcher, uint32_t events) {
  if (events == watcher->events)
    return true;
  if (!events) {
    unwatch(watcher);
    return true;
  }
  struct epoll_event wanted = {.events = events, .data.ptr = watcher};
  int operation = watcher->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (epoll_ctl(watcher->loop->sets[watcher->set], operation, watcher->socket, &wanted) < 0)
    return false;
  watcher->loop->watched[watcher->set] += operation == EPOLL_CTL_ADD;
  watcher->events = events;
  return true;
}

void watcher_schedule(struct watcher *watcher, int64_t due) {
  watcher->due = due;
  list_remove(&watcher->timer_link);
  if (due == NEVER)
    return;
  struct list *timers = &watcher->loop->timers;
  struct list *next = timers;
  while (next->previous != timers &&
         CONTAINER_OF(next->previous, struct watcher, timer_link)->due > due)
    next = next->previous;
  list_append(next, &watcher->timer_link);
  /* The progress thread may be asleep until a later time. */
  if (watcher->loop == &process_loop && timers->next == &watcher->timer_link)
    process_loop_interrupt();
}

int watcher_take_socket(struct watcher *watcher) {
  if (!watcher->loop)
    return -1;
  watcher_watch(watcher, 0);
  watcher_schedule(watcher, NEVER);
  int socket = watcher->socket;
  watcher->socket = -1;
  return socket;
}

void watcher_close(struct watcher *watcher) {
  int socket = watcher_take_socket(watcher);
  descriptor_close(&socket);
}

/* ---- Any loop ---- */

ecclResult_t event_loop_open(struct event_loop *loop, struct error *error) {
  *loop = (struct event_loop){.sets = {descriptor_own(epoll_create1(EPOLL_CLOEXEC)), -1}};
  list_init(&loop->timers);
  if (loop->sets[WATCHER_CONTROL] < 0)
    return error_system(error, "cannot create an event loop");
  return ecclSuccess;
}

void event_loop_close(struct event_loop *loop) {
  for (enum watcher_set set = 0; set < WATCHER_SETS; set++)
    descriptor_close(&loop->sets[set]);
}

static int64_t next_due(const struct event_loop *loop) {
  const struct watcher *first = LIST_FIRST(&loop->timers, struct watcher, timer_link);
  return first ? first->due : NEVER;
}

static bool dispatch_sockets(struct event_loop *loop, enum watcher_set set, int timeout_ms) {
  int count = epoll_wait(loop->sets[set], loop->batch, EVENTS_PER_DISPATCH, timeout_ms);
  loop->batch_count = count;
  for (int i = 0; i < loop->batch_count; i++) {
    struct watcher *watcher = loop->batch[i].data.ptr;
    if (watcher)
      watcher->ready(watcher);
  }
  loop->batch_count = 0;
  return count > 0;
}

static bool dispatch_timers(struct event_loop *loop) {
  if (list_empty(&loop->timers))
    return false;
  int64_t now = clock_now();
  bool is_any_due = next_due(loop) <= now;
  while (next_due(loop) <= now) {
    struct watcher *watcher = LIST_POP(&loop->timers, struct watcher, timer_link);
    watcher->due = NEVER;
    watcher->ready(watcher);
  }
  return is_any_due;
}

bool event_loop_step(struct event_loop *loop, int64_t deadline) {
  assert(loop != &process_loop);
  int timeout_ms = clock_poll_timeout(clock_earlier(deadline, next_due(loop)));
  bool had_sockets = dispatch_sockets(loop, WATCHER_CONTROL, timeout_ms);
  return dispatch_timers(loop) || had_sockets;
}

/* ---- The process's loop ---- */

ecclResult_t process_loop_open(struct error *error) {
  TRY(event_loop_open(&process_loop, error));
  memset(&process, 0, sizeof process);
  process_loop.sets[WATCHER_DATA] = descriptor_own(epoll_create1(EPOLL_CLOEXEC));
  process.wakeup = descriptor_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (process_loop.sets[WATCHER_DATA] >= 0 && process.wakeup >= 0)
    return ecclSuccess;
  process_loop_close();
  return error_system(error, "cannot create an event loop");
}

void process_loop_close(void) {
  event_loop_close(&process_loop);
  descriptor_close(&process.wakeup);
}

void process_loop_set_source(const struct event_source *source) {
  process.source = source;
  process_loop_interrupt();
}

bool process_loop_has_data_sockets(void) {
  return process_loop.watched[WATCHER_DATA] > 0;
}

void process_loop_dispatch(void) {
  ASSERT_LOCKED();
  if (process.source)
    process.source->poll();
  for (enum watcher_set set = 0; set < WATCHER_SETS; set++)
    if (process_loop.watched[set])
      dispatch_sockets(&process_loop, set, 0);
  dispatch_timers(&process_loop);
}

/* Returns false if the deadline came first. */
static bool wait_unlocked(bool on_data_too, int64_t deadline) {
  struct pollfd polls[] = {{.fd = process.wakeup, .events = POLLIN},
                           {.fd = process_loop.sets[WATCHER_CONTROL], .events = POLLIN},
                           {.fd = process_loop.sets[WATCHER_DATA], .events = POLLIN}};
  library_unlock();
  int64_t left = deadline - clock_earlier(deadline, clock_now());
  struct timespec timeout = {left / SECOND, left % SECOND};
  int ready = ppoll(polls, ARRAY_LENGTH(polls) - !on_data_too, &timeout, NULL);
  library_lock();
  return ready != 0;
}

void process_loop_sleep(bool on_data_too, int64_t deadline) {
  ASSERT_LOCKED();
  if (process.is_interrupted)
    return;
  deadline = clock_earlier(deadline, next_due(&process_loop));
  process.is_sleeping = true;
  process.sleeps_on_data = on_data_too;
  int64_t due = 0;
  do
    due = on_data_too && process.source ? process.source->prepare_sleep() : NEVER;
  while (!wait_unlocked(on_data_too, clock_earlier(due, deadline)) && due && due < deadline);
  eventfd_t count = 0;
  if (process.is_interrupted)
    eventfd_read(process.wakeup, &count);
  process.is_sleeping = process.is_interrupted = false;
}

void process_loop_interrupt(void) {
  if (process.is_sleeping && !process.is_interrupted)
    eventfd_write(process.wakeup, 1);
  process.is_interrupted = true;
}

void process_loop_note_data(void) {
  if (!process.is_sleeping || process.sleeps_on_data)
    process_loop_interrupt();
}

void process_loop_forget_interrupt(void) {
  process.is_interrupted = false;
}
