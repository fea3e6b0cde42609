/* Watches how the sockets of a connection between hosts take long frames. It tells whether the link
 * falls behind and whether it is slow, and picks the flow with the shortest queue.
 *
 * Called by the connection's writer, which owns it. Other threads may read its two flags. */
#ifndef ECCL_NET_LINK_MONITOR_H
#define ECCL_NET_LINK_MONITOR_H

#include "base/numbers.h"

#include <stdatomic.h>

#define MAX_FLOWS 8
/* Shorter frames say little about the link, and stay on the flow that is in use. */
#define MONITORED_FRAME_BYTES (16 * KIB)
/* In bytes a second. A core compresses, encrypts and sends at well over this rate. Where it does
 * not, the sockets run empty, and the link no longer counts as slow. */
#define SLOW_LINK_RATE 600e6

/* Starts as zeros. */
struct link_monitor {
  atomic_bool is_behind; /* at the last frame */
  atomic_bool is_slow;   /* several recent frames have found it behind, at a low rate */
  int slowness;
  uint64_t last_rate;
};

/* Call it just before a frame is written to `sockets[current]`. Returns the index of the flow,
 * among the first `count`, on which to send what follows that frame. */
int link_monitor_on_frame(struct link_monitor *monitor, const int *sockets, int count, int current,
                          size_t bytes);

#endif
