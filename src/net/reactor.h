/* An event loop for connections that are being set up. Its sockets and timers all lie behind one
 * descriptor, so another loop can watch it. For one thread at a time. */
#ifndef ECCL_NET_REACTOR_H
#define ECCL_NET_REACTOR_H

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

#include <sys/epoll.h>

/* Fires while its socket is ready, and once when it is due. */
struct trigger {
  struct reactor *reactor;
  void (*fire)(struct trigger *trigger);
  int socket;
  uint32_t events;
  int64_t due;
  struct list scheduled;
};

struct reactor {
  int descriptor; /* readable when a trigger can fire */
  struct trigger timer;
  int64_t timer_due;
  struct list scheduled;
};

ecclResult_t reactor_open(struct reactor *reactor, struct error *error);
void reactor_close(struct reactor *reactor);
/* Fires one trigger, which may therefore free any other. False if none fired by the deadline. */
bool reactor_step(struct reactor *reactor, int64_t deadline);

void trigger_init(struct trigger *trigger, struct reactor *reactor,
                  void (*fire)(struct trigger *trigger));
/* Replaces the events that it waits for; 0 for none. Sets errno when it fails. */
bool trigger_watch(struct trigger *trigger, uint32_t events);
/* Replaces the time at which it is due; NEVER for none. */
void trigger_schedule(struct trigger *trigger, int64_t due);
/* After either of these it no longer fires. */
int trigger_take_socket(struct trigger *trigger);
void trigger_drop(struct trigger *trigger);

#endif
