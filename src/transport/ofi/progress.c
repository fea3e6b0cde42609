#include "transport/ofi/progress.h"

#include "base/clock.h"
#include "transport/ofi/rma_read.h"

/* A provider that cannot wake the process is polled at intervals, which grow with the time that it
 * has been idle. */
#define IDLE_TIME_PER_INTERVAL 8
#define MIN_POLL_INTERVAL (20 * MICROSECOND)
#define MAX_POLL_INTERVAL (10 * MILLISECOND)

static bool must_retry;
static int64_t idle_since;

void ofi_poll(void) {
  endpoint_poll(&fabric.endpoints[ENDPOINT_MAIN]);
  must_retry = rma_reads_advance();
  must_retry |= ofi_peers_retry();
  if (fabric.failure.result)
    ofi_peers_clean_up();
}

/* Returns the time until which the process may sleep. */
static int64_t prepare_sleep(void) {
  ofi_poll();
  ofi_peers_clean_up();
  if (fabric.is_halted) {
    for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++)
      watcher_take_socket(&fabric.endpoints[kind].watcher);
    return NEVER;
  }
  enum endpoint_wait wait = must_retry ? WAIT_BRIEFLY : WAIT_FOR_SOCKET;
  for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++) {
    enum endpoint_wait own = endpoint_prepare_wait(&fabric.endpoints[kind]);
    wait = own < wait ? own : wait;
  }
  int64_t now = clock_now();
  if (fabric.has_progressed) {
    fabric.has_progressed = false;
    idle_since = now;
    return 0;
  }
  if (wait == WAIT_NOT_AT_ALL)
    return now;
  int64_t interval = clock_earlier(MIN_POLL_INTERVAL + (now - idle_since) / IDLE_TIME_PER_INTERVAL,
                                   MAX_POLL_INTERVAL);
  return wait == WAIT_BRIEFLY ? now + interval : NEVER;
}

const struct event_source ofi_progress_source = {ofi_poll, prepare_sleep};
