#include "transport/ofi/fetch.h"

#include "base/clock.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdlib.h>

/* A read of a recalled loan can break a connection, and with it the reads of loans that stand. */
#define MAX_FAILURES 8
/* Retries fail at once until the provider has connected anew. */
#define RECONNECTION_TIME (500 * MILLISECOND)
/* Closing the port costs every peer a new connection, so a read gets a moment to end by itself. */
#define ENDING_TIME (5 * MILLISECOND)
#define ENDING_TIME_BEFORE_LEAK (250 * MILLISECOND)

static struct list queued = LIST_INITIALIZER(queued);
static struct list reading = LIST_INITIALIZER(reading);

void fetches_reset(void) {
  list_init(&queued);
  list_init(&reading);
}

static void set_state(struct fetch *fetch, enum fetch_state state) {
  fetch->state = state;
  list_remove(&fetch->among_active);
  if (state == FETCH_QUEUED || state == FETCH_READING)
    list_append(state == FETCH_QUEUED ? &queued : &reading, &fetch->among_active);
}

static void give_up(struct fetch *fetch, const struct error *error) {
  set_state(fetch, FETCH_VOID);
  channel_fail(fetch->ofi, error);
}

/* ---- Reading ---- */

/* TCP holds back its acknowledgement of a read's end, and a sender that paces itself, as BBR does,
 * takes that for a slow link. An empty message carries it, and is dropped on arrival. */
static void acknowledge(const struct partner *partner) {
  fi_inject(fabric.ports[PORT_READER].endpoint, "", 0, partner->addresses[PORT_READER]);
}

/* Only the sender can tell whether a read failed because the loan was recalled. */
static void finish_read(struct transfer *transfer, int status, size_t bytes) {
  (void)bytes;
  struct fetch *fetch = CONTAINER_OF(transfer, struct fetch, transfer);
  if (status) {
    if (fetch->failures++ == 0)
      fetch->failing_since = clock_now();
    fetch->last_failure = status;
  } else {
    fetch->failures = 0;
    fetch->bytes_read += fetch->bytes_asked;
  }
  bool goes_on = !status && fetch->bytes_read < fetch->terms.bytes;
  set_state(fetch, goes_on ? FETCH_QUEUED : FETCH_RETURNED);
  if (!goes_on)
    channel_answer(fetch->ofi, PACKET_FIN, fetch->terms.number,
                   status ? OUTCOME_RETRY : OUTCOME_DONE, NULL);
  if (!goes_on && !status && !fetch->landing && fabric.runs_on_sockets)
    acknowledge(fetch->ofi->partner);
}

static ecclResult_t open_reader(struct error *error) {
  if (fabric.ports[PORT_READER].endpoint)
    return ecclSuccess;
  return port_open(&fabric.ports[PORT_READER], error);
}

static void start_read(struct fetch *fetch) {
  struct partner *partner = fetch->ofi->partner;
  if (partner->connection->state == CONNECTION_CLOSED) {
    set_state(fetch, FETCH_VOID);
    return;
  }
  if (!partner->has_greeted || fabric.is_halted)
    return;
  struct error error;
  void *descriptor = NULL;
  fi_addr_t address = 0;
  if (open_reader(&error) || partner_address(partner, PORT_READER, &address, &error) ||
      region_describe(fetch->region, PORT_READER, &descriptor, &error)) {
    give_up(fetch, &error);
    return;
  }
  const struct remote_place *from = &fetch->terms.place;
  fetch->bytes_asked =
      size_min(fetch->terms.bytes - fetch->bytes_read, fabric.info->ep_attr->max_msg_size);
  ssize_t status = fi_read(fabric.ports[PORT_READER].endpoint, fetch->to + fetch->bytes_read,
                           fetch->bytes_asked, descriptor, address,
                           from->address + fetch->bytes_read, from->key, &fetch->transfer.context);
  if (!status)
    set_state(fetch, FETCH_READING);
  else if (status != -FI_EAGAIN)
    finish_read(&fetch->transfer, (int)status, 0);
}

bool fetches_advance(void) {
  if (list_empty(&queued) && list_empty(&reading))
    return false;
  LIST_FOR_EACH(struct fetch, fetch, &queued, among_active) {
    start_read(fetch);
  }
  port_poll(&fabric.ports[PORT_READER]);
  return !list_empty(&queued);
}

/* ---- A fetch's life ---- */

bool fetch_begin(struct ofi_channel *ofi, const struct loan_terms *terms) {
  struct fetch *fetch = calloc(1, sizeof *fetch);
  bool lands = terms->bytes <= FRAME_MAX_BYTES;
  if (!fetch || (lands && !(fetch->landing = pool_take(&frame_pool)))) {
    free(fetch);
    channel_break(&ofi->channel, "cannot receive from");
    return false;
  }
  fetch->ofi = ofi;
  fetch->terms = *terms;
  fetch->transfer.done = finish_read;
  list_init(&fetch->among_active);
  list_append(&ofi->fetches, &fetch->link);
  if (lands) {
    fetch->to = fetch->landing->data;
    fetch->region = fetch->landing->region;
    fetch->region->users++;
    set_state(fetch, FETCH_QUEUED);
  }
  return true;
}

void fetch_place(struct fetch *fetch, void *to) {
  fetch->to = to;
  fetch->region = channel_kept_region(fetch->ofi, to, fetch->terms.bytes);
  if (!fetch->region)
    fetch->region = region_create(to, fetch->terms.bytes, 0);
  if (!fetch->region) {
    struct error error;
    (void)error_no_memory(&error);
    give_up(fetch, &error);
    return;
  }
  set_state(fetch, FETCH_QUEUED);
  fetches_advance();
}

static void take_verdict(struct fetch *fetch, enum loan_outcome outcome) {
  struct error error;
  if (outcome == OUTCOME_RECALLED)
    set_state(fetch, FETCH_VOID);
  else if (fetch->bytes_read == fetch->terms.bytes)
    set_state(fetch, outcome == OUTCOME_DONE ? FETCH_WHOLE : FETCH_VOID);
  else if (fetch->failures < MAX_FAILURES || clock_now() - fetch->failing_since < RECONNECTION_TIME)
    set_state(fetch, FETCH_QUEUED);
  else if (libfabric_check(fetch->last_failure, "read the peer's memory", &error))
    give_up(fetch, &error);
}

void fetch_hear_verdict(struct ofi_channel *ofi, uint64_t number, enum loan_outcome outcome) {
  LIST_FOR_EACH(struct fetch, fetch, &ofi->fetches, link) {
    if (fetch->terms.number == number && fetch->state == FETCH_RETURNED) {
      take_verdict(fetch, outcome);
      return;
    }
  }
}

/* This provider reports a half-received read twice as its endpoint closes, and ofi_rxm crashes. */
static bool closing_would_crash(void) {
  return provider_is(fabric.info, "tcp") && libfabric.version() < FI_VERSION(1, 18);
}

/* The other reads start again, which is harmless while their loans stand. */
static void stop_reading(const struct fetch *fetch) {
  int64_t deadline = clock_now() + (closing_would_crash() ? ENDING_TIME_BEFORE_LEAK : ENDING_TIME);
  while (fetch->state == FETCH_READING && clock_now() < deadline) {
    /* The peer may be in this same loop, waiting for its read to be served. */
    for (enum port_kind port = 0; port < PORTS; port++)
      port_poll(&fabric.ports[port]);
    sched_yield();
  }
  if (fetch->state != FETCH_READING)
    return;
  if (closing_would_crash())
    port_abandon(&fabric.ports[PORT_READER]);
  regions_close_port(PORT_READER);
  LIST_FOR_EACH(struct fetch, other, &reading, among_active) {
    set_state(other, FETCH_QUEUED);
  }
  poller_interrupt();
}

void fetch_end(struct fetch *fetch) {
  if (fetch->state == FETCH_READING)
    stop_reading(fetch);
  list_remove(&fetch->link);
  list_remove(&fetch->among_active);
  region_drop(fetch->region);
  if (fetch->landing)
    pool_give(&frame_pool, fetch->landing);
  free(fetch);
}
