#include "transport/ofi/rma_read.h"

#include "base/clock.h"
#include "base/fork.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdlib.h>

/* A provider refuses reads while it connects, which it may try for ever. */
#define CONNECTION_TIME SECOND
/* To stop a read, its endpoint must be closed, and every peer then needs a new connection. So a
 * read first gets this long to end by itself, or longer if the endpoint would have to be leaked. */
#define DRAIN_TIME (5 * MILLISECOND)
#define DRAIN_TIME_BEFORE_LEAK (250 * MILLISECOND)

static struct list queued = LIST_INITIALIZER(queued);
static struct list posted = LIST_INITIALIZER(posted);

AFTER_FORK_IN_CHILD() {
  list_init(&queued);
  list_init(&posted);
}

static void set_state(struct rma_read *read, enum rma_read_state state) {
  read->state = state;
  list_remove(&read->active_link);
  if (state == READ_QUEUED || state == READ_POSTED)
    list_append(state == READ_QUEUED ? &queued : &posted, &read->active_link);
}

static void ask_for_copy(struct rma_read *read) {
  set_state(read, READ_AWAITING_PIECES);
  read->bytes_read = 0;
  ofi_channel_send_fin(read->ofi, read->rts.number, FIN_MUST_COPY);
}

/* ---- Reading ---- */

/* TCP delays its acknowledgement of the last bytes of a read, and a sender that paces itself, as
 * BBR does, takes that for a slow link. This empty message carries the acknowledgement at once. The
 * peer drops it. */
static void acknowledge(const struct ofi_peer *peer) {
  fi_inject(fabric.endpoints[ENDPOINT_READER].ep, "", 0, peer->addresses[ENDPOINT_READER]);
}

static void finish_read(struct fabric_op *op, int status, size_t bytes) {
  (void)bytes;
  struct rma_read *read = CONTAINER_OF(op, struct rma_read, op);
  read->bytes_read += read->bytes_posted;
  if (status) {
    ask_for_copy(read);
  } else if (read->bytes_read < read->rts.bytes) {
    set_state(read, READ_QUEUED);
  } else {
    set_state(read, READ_AWAITING_ACK);
    ofi_channel_send_fin(read->ofi, read->rts.number, FIN_DONE);
    if (provider_runs_on_sockets(fabric.info))
      acknowledge(read->ofi->peer);
  }
}

static ecclResult_t open_reader(struct error *error) {
  if (fabric.endpoints[ENDPOINT_READER].ep)
    return ecclSuccess;
  return endpoint_open(&fabric.endpoints[ENDPOINT_READER], error);
}

static void start_read(struct rma_read *read) {
  struct ofi_peer *peer = read->ofi->peer;
  if (ofi_peer_is_closed(peer)) {
    set_state(read, READ_FAILED);
    return;
  }
  if (fabric.is_halted)
    return;
  struct error error;
  void *descriptor = NULL;
  fi_addr_t address = 0;
  if (open_reader(&error) || ofi_peer_address(peer, ENDPOINT_READER, &address, &error) ||
      mr_descriptor(read->mr, ENDPOINT_READER, &descriptor, &error)) {
    LOG(LOG_INFO, "a long message from rank %d is copied: %s", read->ofi->channel.peer, error.text);
    ask_for_copy(read);
    return;
  }
  const struct remote_address *from = &read->rts.remote;
  read->bytes_posted =
      size_min(read->rts.bytes - read->bytes_read, fabric.info->ep_attr->max_msg_size);
  ssize_t status =
      fi_read(fabric.endpoints[ENDPOINT_READER].ep, read->to + read->bytes_read, read->bytes_posted,
              descriptor, address, from->address + read->bytes_read, from->key, &read->op.context);
  if (status != -FI_EAGAIN)
    peer->reads_refused_since = 0;
  else if (!peer->reads_refused_since)
    peer->reads_refused_since = clock_now();
  if (!status)
    set_state(read, READ_POSTED);
  else if (status != -FI_EAGAIN || clock_now() - peer->reads_refused_since > CONNECTION_TIME)
    ask_for_copy(read);
}

bool rma_reads_advance(void) {
  if (list_empty(&queued) && list_empty(&posted))
    return false;
  LIST_FOR_EACH(struct rma_read, read, &queued, active_link) {
    start_read(read);
  }
  endpoint_poll(&fabric.endpoints[ENDPOINT_READER]);
  return !list_empty(&queued);
}

/* ---- Creating and freeing ---- */

bool rma_read_create(struct ofi_channel *ofi, const struct rts_payload *rts) {
  struct rma_read *read = calloc(1, sizeof *read);
  if (!read) {
    channel_break(&ofi->channel, "cannot receive from");
    return false;
  }
  read->ofi = ofi;
  read->rts = *rts;
  read->op.done = finish_read;
  list_init(&read->active_link);
  list_append(&ofi->reads, &read->link);
  return true;
}

void rma_read_set_destination(struct rma_read *read, void *to) {
  read->to = to;
  if (mr_limits.allows_user_memory &&
      (read->mr = ofi_channel_mr(read->ofi, to, read->rts.bytes, 0))) {
    set_state(read, READ_QUEUED);
    rma_reads_advance();
  } else {
    ask_for_copy(read);
  }
}

static struct rma_read *find_read(struct ofi_channel *ofi, uint64_t number,
                                  enum rma_read_state state) {
  LIST_FOR_EACH(struct rma_read, read, &ofi->reads, link) {
    if (read->rts.number == number && read->state == state)
      return read;
  }
  return NULL;
}

void rma_read_receive_fin_ack(struct ofi_channel *ofi, uint64_t number, enum fin_status status) {
  struct rma_read *read = find_read(ofi, number, READ_AWAITING_ACK);
  if (read)
    set_state(read, status == FIN_DONE ? READ_COMPLETE : READ_FAILED);
}

bool rma_read_receive_piece(struct ofi_channel *ofi, const struct receive_buffer *buffer) {
  const struct packet *packet = &buffer->packet;
  struct rma_read *read = find_read(ofi, packet->header.words[FIN_NUMBER], READ_AWAITING_PIECES);
  if (!read)
    return true; /* its call has failed */
  if (packet->bytes > read->rts.bytes - read->bytes_read)
    return false;
  memcpy(read->to + read->bytes_read, buffer->payload, packet->bytes);
  read->bytes_read += packet->bytes;
  if (read->bytes_read == read->rts.bytes)
    set_state(read, READ_COMPLETE);
  return true;
}

/* This provider reports a half-received read twice when its endpoint closes, which crashes
 * ofi_rxm. */
static bool closing_would_crash(void) {
  return provider_is(fabric.info, "tcp") && libfabric.version() < FI_VERSION(1, 18);
}

/* Ends a read that the provider has. If that closes the endpoint, all other reads start again,
 * which is harmless because their senders keep the payloads readable. */
static void stop_reading(const struct rma_read *read) {
  int64_t deadline = clock_now() + (closing_would_crash() ? DRAIN_TIME_BEFORE_LEAK : DRAIN_TIME);
  while (read->state == READ_POSTED && clock_now() < deadline) {
    /* The peer may be in this same loop, waiting for its read to be served. */
    for (enum endpoint_kind kind = 0; kind < ENDPOINT_KINDS; kind++)
      endpoint_poll(&fabric.endpoints[kind]);
    sched_yield();
  }
  if (read->state != READ_POSTED)
    return;
  if (closing_would_crash())
    endpoint_abandon(&fabric.endpoints[ENDPOINT_READER]);
  mr_close_endpoint(ENDPOINT_READER);
  LIST_FOR_EACH(struct rma_read, other, &posted, active_link) {
    set_state(other, READ_QUEUED);
  }
  process_loop_interrupt();
}

void rma_read_free(struct rma_read *read) {
  if (read->state == READ_POSTED)
    stop_reading(read);
  list_remove(&read->link);
  list_remove(&read->active_link);
  mr_drop(read->mr);
  free(read);
}
