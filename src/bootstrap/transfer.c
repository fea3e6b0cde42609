#include "bootstrap/transfer.h"

#include "base/socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

static bool give_up(int reason) {
  errno = reason;
  return false;
}

bool transfer_await(int socket, short events, struct patience *patience) {
  for (;;) {
    int64_t now = clock_now();
    int64_t wake_at = patience->deadline;
    if (patience->idle.call) {
      if (idle_timer_fires(&patience->timer, now) && patience->idle.call(patience->idle.argument))
        return give_up(ECANCELED);
      wake_at = clock_earlier(wake_at, patience->timer.due);
    }
    struct pollfd wanted = {.fd = socket, .events = events};
    if (poll(&wanted, 1, clock_poll_timeout(wake_at)) > 0)
      return true;
    if (now >= patience->deadline)
      return give_up(ETIME);
  }
}

bool transfer_send(int socket, const void *data, size_t bytes, struct patience *patience) {
  for (size_t done = 0; done < bytes;) {
    ssize_t sent = send(socket, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
    if (sent >= 0)
      done += (size_t)sent;
    else if (!socket_would_block() || !transfer_await(socket, POLLOUT, patience))
      return false;
  }
  return true;
}

bool transfer_receive(int socket, void *data, size_t bytes, struct patience *patience) {
  for (size_t done = 0; done < bytes;) {
    ssize_t got = recv(socket, (char *)data + done, bytes - done, 0);
    if (got == 0)
      return give_up(ECONNRESET);
    if (got > 0)
      done += (size_t)got;
    else if (!socket_would_block() || !transfer_await(socket, POLLIN, patience))
      return false;
  }
  return true;
}
