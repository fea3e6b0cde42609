#include "net/host_watch.h"

#include "base/numbers.h"
#include "base/system.h"

#include <errno.h>

/* After an outage, TCP may wait two minutes before it tries again. So in the last seconds before
 * the timeout, new connections to the peer's listener probe the host. */
#define PROBING_TIME (3 * SECOND)
#define MAX_RETRANSMISSION_DELAY (125 * SECOND)

static int keepalive_seconds(int timeout_ms) {
  enum { MAX_SECONDS = 3, PER_TIMEOUT = 10 };
  size_t share = (size_t)timeout_ms / 1000 / PER_TIMEOUT;
  return timeout_ms ? (int)size_min(size_max(share, 1), MAX_SECONDS) : MAX_SECONDS;
}

void host_watch_keep_alive(int socket, int timeout_ms) {
  socket_keep_alive(socket, keepalive_seconds(timeout_ms));
}

int64_t host_watch_interval(int timeout_ms) {
  enum { MIN_MS = 50, MAX_MS = 1000, PER_TIMEOUT = 16 };
  size_t share = size_min(size_max((size_t)timeout_ms / PER_TIMEOUT, MIN_MS), MAX_MS);
  return (int64_t)(timeout_ms ? share : MAX_MS) * MILLISECOND;
}

/* The checks of all connections fall on the same instants, so that the process wakes only once. */
static void schedule_check(struct host_watch *watch, int64_t now) {
  int64_t interval = host_watch_interval(watch->timeout_ms);
  watcher_schedule(&watch->watcher, now - now % interval + interval);
}

static void note_life(struct host_watch *watch, int64_t now) {
  watch->silent_since = now;
  watch->probing_since = NEVER;
}

/* Returns false if the host has refused the probe: it is there, but the peer is not. */
static bool check_probe(struct host_watch *watch, int64_t now) {
  int *probe = &watch->watcher.socket;
  if (*probe < 0)
    return true;
  bool is_accepted = socket_connected(*probe);
  bool is_pending = !is_accepted && socket_would_block();
  bool is_refused = !is_accepted && errno == ECONNREFUSED && !socket_was_rejected_by_icmp(*probe);
  if (is_accepted)
    note_life(watch, now);
  /* A probe is replaced before the kernel would repeat it, which it does only after a second. */
  if (!is_pending || now - watch->probed_at >= SECOND / 2)
    descriptor_close(probe);
  return !is_refused;
}

static void check_connection(struct host_watch *watch, const struct socket_statistics *statistics,
                             int64_t now) {
  if (statistics->segments_received != watch->segments)
    watch->heard_at = now;
  watch->segments = statistics->segments_received;
  /* Between two keepalives of an idle connection, nothing is due. */
  bool is_answer_due = statistics->awaits_answer ||
                       now - watch->heard_at > keepalive_seconds(watch->timeout_ms) * SECOND;
  if (watch->heard_at == now || !is_answer_due)
    note_life(watch, now);
}

static void on_timer(struct watcher *watcher) {
  struct host_watch *watch = CONTAINER_OF(watcher, struct host_watch, watcher);
  struct socket_statistics statistics;
  if (!socket_statistics(watch->socket, &statistics))
    return;
  int64_t now = clock_now();
  int64_t timeout = watch->timeout_ms * MILLISECOND;
  int64_t probing_time = clock_earlier(PROBING_TIME, timeout / 2);
  check_connection(watch, &statistics, now);
  if (!check_probe(watch, now) ||
      (now - watch->heard_at > timeout + MAX_RETRANSMISSION_DELAY && watch->silent_since == now)) {
    watch->silent(watch, true);
    return;
  }
  if (now - watch->silent_since >= timeout - probing_time)
    watch->probing_since = clock_earlier(watch->probing_since, now);
  if (watch->probing_since <= now - probing_time) {
    watch->silent(watch, false);
    return;
  }
  if (watch->probing_since != NEVER && watch->listener.port && watcher->socket < 0) {
    watcher->socket = socket_connect_tcp(&watch->listener.address, watch->listener.port);
    watch->probed_at = now;
  }
  schedule_check(watch, now);
}

void host_watch_start(struct host_watch *watch, struct event_loop *loop, int socket,
                      struct socket_end listener, int timeout_ms) {
  int64_t now = clock_now();
  *watch = (struct host_watch){.silent = watch->silent,
                               .socket = socket,
                               .listener = listener,
                               .timeout_ms = timeout_ms,
                               .heard_at = now};
  note_life(watch, now);
  host_watch_keep_alive(socket, timeout_ms);
  watcher_init(&watch->watcher, loop, on_timer);
  if (timeout_ms)
    schedule_check(watch, now);
}

void host_watch_stop(struct host_watch *watch) {
  watcher_close(&watch->watcher);
}
