/* Blocking transfers on non-blocking sockets. Each returns false and sets errno when it fails:
 * ETIME at the deadline, ECANCELED when the idle function says so. */
#ifndef ECCL_BOOTSTRAP_TRANSFER_H
#define ECCL_BOOTSTRAP_TRANSFER_H

#include "base/wait.h"

#include <stddef.h>

struct patience {
  int64_t deadline;
  struct idle_function idle;
  struct idle_timer timer;
};

/* `events` are those of poll(). */
bool transfer_await(int socket, short events, struct patience *patience);
bool transfer_send(int socket, const void *data, size_t bytes, struct patience *patience);
bool transfer_receive(int socket, void *data, size_t bytes, struct patience *patience);

#endif
