#include "net/link_monitor.h"

#include "net/socket.h"

/* A link is behind if it needs this many seconds for what is queued. */
#define BEHIND_TIME 200e-6
/* So long a queue confirms a rate that is no longer new. */
#define FAR_BEHIND_TIME 2e-3
/* Even on a slow link many frames find no queue: a call starts with empty sockets, and a rank often
 * waits for a peer. So such a frame counts for 1, and a measurement of the rate for much more. */
enum { RATE_WEIGHT = 16, MIN_SLOWNESS = 3 * RATE_WEIGHT, MAX_SLOWNESS = 16 * RATE_WEIGHT };

static void judge(struct link_monitor *monitor, int socket, int flows, size_t queued) {
  struct socket_statistics statistics = {0};
  bool is_known = queued >= MONITORED_FRAME_BYTES && socket_statistics(socket, &statistics) &&
                  statistics.delivery_rate;
  double rate = (double)statistics.delivery_rate * flows;
  bool is_behind = is_known && (double)queued > rate * BEHIND_TIME;
  /* The kernel may repeat the rate of a single burst or stall for long. */
  bool is_new = is_known && statistics.delivery_rate != monitor->last_rate;
  /* Flows that share a link may each measure all of it in a burst. So they overrate a slow link,
   * which counts as slow for as long as they have a queue. */
  bool stays_slow = flows > 1 && is_known && monitor->slowness >= MIN_SLOWNESS;
  int change = -1;
  if (stays_slow || (is_behind && rate < SLOW_LINK_RATE))
    change = is_new || (double)queued > rate * FAR_BEHIND_TIME ? RATE_WEIGHT : 0;
  else if (is_new && rate >= SLOW_LINK_RATE)
    change = -RATE_WEIGHT;
  if (is_known)
    monitor->last_rate = statistics.delivery_rate;
  int slowness = monitor->slowness + change;
  monitor->slowness = slowness < 0 ? 0 : (int)size_min((size_t)slowness, MAX_SLOWNESS);
  atomic_store_explicit(&monitor->is_behind, is_behind, memory_order_relaxed);
  atomic_store_explicit(&monitor->is_slow, slowness >= MIN_SLOWNESS, memory_order_relaxed);
}

int link_monitor_on_frame(struct link_monitor *monitor, const int *sockets, int count, int current,
                          size_t bytes) {
  size_t queued = 0;
  size_t shortest = SIZE_MAX;
  int next = 0;
  for (int i = 0; i < count; i++) {
    int flow = (current + 1 + i) % count; /* so that equal queues take turns */
    size_t length = socket_queued_bytes(sockets[flow]);
    queued += length;
    length += flow == current ? bytes : 0;
    if (length < shortest) {
      shortest = length;
      next = flow;
    }
  }
  judge(monitor, sockets[current], count, queued);
  return next;
}
