#include "net/reactor.h"

#include "base/system.h"

#include <sys/timerfd.h>

/* Also clears an expiry that has not been read. */
static void set_timer(struct reactor *reactor, int64_t due) {
  struct itimerspec setting = {0};
  if (due != NEVER)
    setting.it_value = (struct timespec){due / SECOND, due % SECOND};
  reactor->timer_due = due;
  timerfd_settime(reactor->timer.socket, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void fire_earliest(struct trigger *timer) {
  struct reactor *reactor = timer->reactor;
  struct trigger *earliest = NULL;
  LIST_FOR_EACH(struct trigger, trigger, &reactor->scheduled, scheduled) {
    if (!earliest || trigger->due < earliest->due)
      earliest = trigger;
  }
  if (!earliest || earliest->due > clock_now()) {
    set_timer(reactor, earliest ? earliest->due : NEVER);
    return;
  }
  /* The timer stays expired, which brings the next step back here for the others. */
  trigger_schedule(earliest, NEVER);
  earliest->fire(earliest);
}

ecclResult_t reactor_open(struct reactor *reactor, struct error *error) {
  reactor->descriptor = descriptor_own(epoll_create1(EPOLL_CLOEXEC));
  reactor->timer_due = NEVER;
  list_init(&reactor->scheduled);
  struct trigger *timer = &reactor->timer;
  trigger_init(timer, reactor, fire_earliest);
  timer->socket = descriptor_own(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (reactor->descriptor >= 0 && timer->socket >= 0 && trigger_watch(timer, EPOLLIN))
    return ecclSuccess;
  reactor_close(reactor);
  return error_system(error, "cannot set up polling");
}

void reactor_close(struct reactor *reactor) {
  trigger_drop(&reactor->timer);
  descriptor_close(&reactor->descriptor);
}

bool reactor_step(struct reactor *reactor, int64_t deadline) {
  struct epoll_event event;
  if (epoll_wait(reactor->descriptor, &event, 1, clock_poll_timeout(deadline)) < 1)
    return false;
  struct trigger *trigger = event.data.ptr;
  trigger->fire(trigger);
  return true;
}

void trigger_init(struct trigger *trigger, struct reactor *reactor,
                  void (*fire)(struct trigger *trigger)) {
  *trigger = (struct trigger){.reactor = reactor, .fire = fire, .socket = -1, .due = NEVER};
  list_init(&trigger->scheduled);
}

bool trigger_watch(struct trigger *trigger, uint32_t events) {
  if (events == trigger->events)
    return true;
  int change = trigger->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  struct epoll_event wanted = {.events = events, .data.ptr = trigger};
  if (epoll_ctl(trigger->reactor->descriptor, events ? change : EPOLL_CTL_DEL, trigger->socket,
                &wanted) < 0)
    return false;
  trigger->events = events;
  return true;
}

void trigger_schedule(struct trigger *trigger, int64_t due) {
  trigger->due = due;
  list_remove(&trigger->scheduled);
  if (due == NEVER)
    return;
  list_append(&trigger->reactor->scheduled, &trigger->scheduled);
  if (due < trigger->reactor->timer_due)
    set_timer(trigger->reactor, due);
}

int trigger_take_socket(struct trigger *trigger) {
  trigger_watch(trigger, 0);
  trigger_schedule(trigger, NEVER);
  int socket = trigger->socket;
  trigger->socket = -1;
  return socket;
}

void trigger_drop(struct trigger *trigger) {
  int socket = trigger_take_socket(trigger);
  descriptor_close(&socket);
}
