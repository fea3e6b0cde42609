#include "transport/ofi/progress.h"

#include "transport/ofi/grants.h"
#include "transport/ofi/provider.h"
#include "transport/ofi/receive.h"
#include "transport/ofi/rendezvous_send.h"
#include "transport/ofi/rma_read.h"
#include "transport/ofi/setup.h"

#include <sched.h>

/* A provider that cannot wake the process is polled at intervals, which grow with the time that it
 * has been idle. */
#define IDLE_TIME_PER_INTERVAL 8
#define MIN_POLL_INTERVAL (20 * MICROSECOND)
#define MAX_POLL_INTERVAL (10 * MILLISECOND)
#define QUIET_TIME (2 * MILLISECOND)
#define MAX_DRAIN_TIME (100 * MILLISECOND)
#define IDLE_TICKS_TO_RETURN_SLOTS 10
/* A process that is closing its connections goes on polling for a little longer than this. */
#define ARRIVAL_TIME (600 * MILLISECOND)

static struct watcher timer;
static bool must_retry;
static int64_t idle_since;

static void free_peer(struct ofi_peer *peer) {
  ofi_receive_forget(peer);
  ofi_peer_free(peer);
}

static void clean_up_peers(void) {
  if (fabric.failure.result)
    setup_refuse_all(&fabric.failure);
  LIST_FOR_EACH(struct ofi_peer, peer, &ofi_peers, link) {
    if (ofi_peer_is_closed(peer) && peer->connection->users == 1 && !peer->unfinished)
      free_peer(peer);
    else if (ofi_peer_is_refused(peer))
      ofi_receive_forget(peer);
    else if (ofi_peer_is_closed(peer))
      grants_stop(peer);
    else if (fabric.failure.result && !peer->own_decision)
      ofi_peer_fail(peer, &fabric.failure);
    else if (fabric.failure.result)
      connection_fail(peer->connection, &fabric.failure);
  }
}

static void on_tick(struct watcher *watcher) {
  bool needs_tick = false;
  endpoint_discard_events(&fabric.endpoints[ENDPOINT_MAIN]);
  clean_up_peers();
  LIST_FOR_EACH(struct ofi_peer, peer, &ofi_peers, link) {
    ofi_send_confirm(peer);
    if (peer->grant_count > 1 && ++peer->ticks_since_write >= IDLE_TICKS_TO_RETURN_SLOTS)
      ofi_send_return_grants(peer);
    needs_tick |= setup_tick(peer) || peer->grant_count > 1;
  }
  if (needs_tick)
    watcher_schedule(watcher, clock_now() + SETUP_TICK);
}

static void tick_after_progress(void) {
  if (fabric.has_progressed && timer.due == NEVER)
    watcher_schedule(&timer, clock_now() + SETUP_TICK);
}

/* It frees no peer. */
static void poll_fabric(void) {
  endpoint_poll(&fabric.endpoints[ENDPOINT_MAIN]);
  must_retry = ofi_receive_post();
  must_retry |= rma_reads_advance();
  must_retry |= ofi_send_retry();
  rendezvous_sends_advance();
  setup_advance();
}

void ofi_poll(void) {
  if (!fabric.info)
    return;
  poll_fabric();
  if (fabric.failure.result)
    clean_up_peers();
  tick_after_progress();
}

/* Returns the time until which the process may sleep. */
static int64_t prepare_sleep(void) {
  ofi_poll();
  clean_up_peers();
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
    tick_after_progress();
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

void ofi_announce_sent(void) {
  LIST_FOR_EACH(struct ofi_peer, peer, &ofi_peers, link) {
    if (ofi_peer_decision(peer) == DECISION_FABRIC && peer->announced != peer->sent) {
      peer->announced = peer->sent;
      ofi_peer_tell(peer, SETUP_SENT, &peer->announced, sizeof peer->announced);
    }
  }
}

/* A failed send reads the connection, and so can bring this thread here from inside a poll. */
void ofi_receive_setup(struct connection *connection, const struct receive_buffer *buffer) {
  uint32_t sent = 0;
  if (buffer->packet.header.words[0] != SETUP_SENT || buffer->packet.bytes != sizeof sent) {
    setup_receive(connection, buffer);
    return;
  }
  memcpy(&sent, buffer->payload, sizeof sent);
  const struct ofi_peer *peer = connection->ofi;
  for (int64_t deadline = clock_now() + ARRIVAL_TIME;
       peer && !ofi_peer_is_closed(peer) && (int32_t)(sent - peer->received) > 0 &&
       !fabric.is_failing_peer && !fabric.is_halted && clock_now() < deadline;
       sched_yield())
    poll_fabric();
}

void ofi_progress_start(void) {
  static const struct event_source source = {ofi_poll, prepare_sleep};
  watcher_init(&timer, &process_loop, on_tick);
  process_loop_set_source(&source);
}

/* ofi_rxm on verbs uses freed memory if a connection closes, on either side, while a message that
 * it has not yet seen is in its queue. Only a private instance of libfabric is guarded from that.
 */
static void drain(void) {
  int64_t start = clock_now();
  for (int64_t now = start, active_at = start;
       now - active_at < QUIET_TIME && now - start < MAX_DRAIN_TIME; now = clock_now()) {
    fabric.has_progressed = false;
    poll_fabric();
    if (fabric.has_progressed)
      active_at = clock_now();
    sched_yield();
  }
  poll_fabric();
}

void ofi_progress_stop(void) {
  if (fabric.info && !libfabric.is_private && provider_is(fabric.info, "verbs"))
    drain();
  if (fabric.info)
    watcher_take_socket(&timer);
  process_loop_set_source(NULL);
  LIST_FOR_EACH(struct ofi_peer, peer, &ofi_peers, link) {
    free_peer(peer);
  }
}
