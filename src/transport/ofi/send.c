#include "transport/ofi/send.h"

#include "base/fork.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_rma.h>

#define MAX_UNFINISHED 64
/* With this many short buffers for frames, more are added only for control packets. */
#define SHORT_BUFFERS 1024

/* How a receiver learns that a slot has been written. A notice is a short message. */
enum write_signal { BY_COMPLETION_DATA, BY_NOTICE_AT_ONCE, BY_NOTICE_AFTER_DELIVERY };

static struct sender {
  struct buffer_pool short_buffers, long_buffers;
  struct list delayed; /* peers that have waiting messages */
  enum write_signal write_signal;
} sender;

AFTER_FORK_IN_CHILD() {
  sender = (struct sender){0};
}

static enum write_signal choose_write_signal(const struct fi_info *info) {
  /* On a socket, ofi_rxm crashes if a connection ends in the middle of a write that has completion
   * data. Its messages cannot overtake its writes. */
  if (provider_runs_on_sockets(info) && strstr(info->fabric_attr->prov_name, "ofi_rxm"))
    return BY_NOTICE_AT_ONCE;
  return info->domain_attr->cq_data_size < sizeof(uint32_t) ? BY_NOTICE_AFTER_DELIVERY
                                                            : BY_COMPLETION_DATA;
}

ecclResult_t ofi_send_open(struct error *error) {
  list_init(&sender.delayed);
  sender.write_signal = choose_write_signal(fabric.info);
  buffer_pool_init(&sender.short_buffers, sizeof(struct outgoing), SHORT_BUFFER_BYTES, FI_SEND);
  buffer_pool_init(&sender.long_buffers, sizeof(struct outgoing), LONG_BUFFER_BYTES, FI_WRITE);
  TRY(buffer_pool_grow(&sender.short_buffers, error));
  return buffer_pool_grow(&sender.long_buffers, error);
}

void ofi_send_close(void) {
  buffer_pool_free(&sender.short_buffers);
  buffer_pool_free(&sender.long_buffers);
}

/* ---- Buffers ---- */

static void finish(struct fabric_op *op, int status, size_t bytes);

static struct outgoing *take_buffer(struct ofi_peer *peer, struct buffer_pool *pool, size_t limit) {
  struct outgoing *message = (struct outgoing *)buffer_pool_get(pool, limit);
  if (!message)
    return NULL;
  message->op.done = finish;
  message->peer = peer;
  message->is_write = pool == &sender.long_buffers;
  list_init(&message->pending_send.link);
  peer->unfinished++;
  peer->unfinished_writes += message->is_write;
  return message;
}

static void free_buffer(struct outgoing *message) {
  message->peer->unfinished--;
  message->peer->unfinished_writes -= message->is_write;
  list_remove(&message->pending_send.link);
  buffer_pool_put(&message->buffer);
}

static struct outgoing *take_control_buffer(struct ofi_peer *peer) {
  struct error error;
  if (list_empty(&sender.short_buffers.spare) && buffer_pool_grow(&sender.short_buffers, &error)) {
    ofi_peer_fail(peer, &error);
    return NULL;
  }
  return take_buffer(peer, &sender.short_buffers, 0);
}

/* Peers that have stalled must not hold up another by keeping all the buffers. */
struct outgoing *ofi_send_reserve(struct ofi_peer *peer, size_t bytes) {
  if (!peer->has_hello || !ofi_peer_is_usable(peer) || !list_empty(&peer->waiting) ||
      fabric.is_halted || peer->unfinished >= MAX_UNFINISHED)
    return NULL;
  if (bytes <= SHORT_PAYLOAD_BYTES)
    return take_buffer(peer, &sender.short_buffers, peer->unfinished ? SHORT_BUFFERS : SIZE_MAX);
  size_t limit = peer->unfinished_writes ? mr_limits.pool_bytes / 6 / LONG_BUFFER_BYTES : SIZE_MAX;
  struct outgoing *message =
      peer->grant_count ? take_buffer(peer, &sender.long_buffers, limit) : NULL;
  if (message) {
    message->slot = peer->grants[--peer->grant_count];
    peer->ticks_since_write = 0;
  }
  return message;
}

void ofi_send_cancel(struct outgoing *message) {
  struct ofi_peer *peer = message->peer;
  if (message->is_write && peer->grant_count < MAX_GRANTS)
    peer->grants[peer->grant_count++] = message->slot;
  free_buffer(message);
}

/* ---- Posting ---- */

/* fi_inject would give no completion, and a send could then succeed for a message that is lost with
 * this process. */
static ssize_t post_send(struct outgoing *message, fi_addr_t address) {
  struct iovec from = {message_header_in(&message->buffer), message->bytes};
  struct fi_msg send = {&from, &message->buffer.descriptor, 1, address,
                        .context = &message->op.context};
  bool injects = message->bytes <= fabric.info->tx_attr->inject_size;
  return fi_sendmsg(fabric.endpoints[ENDPOINT_MAIN].ep, &send,
                    FI_COMPLETION | (injects ? FI_INJECT : 0));
}

static ssize_t post_write(struct outgoing *message, fi_addr_t address) {
  struct fid_ep *endpoint = fabric.endpoints[ENDPOINT_MAIN].ep;
  struct iovec from = {message_header_in(&message->buffer), message->bytes};
  struct fi_rma_iov to = {message->slot.remote.address, message->bytes, message->slot.remote.key};
  if (sender.write_signal == BY_COMPLETION_DATA) {
    ssize_t status =
        fi_writedata(endpoint, from.iov_base, from.iov_len, message->buffer.descriptor,
                     message->slot.index, address, to.addr, to.key, &message->op.context);
    if (status != -FI_ENOSYS)
      return status;
    sender.write_signal = BY_NOTICE_AFTER_DELIVERY; /* as on cxi */
  }
  struct fi_msg_rma write = {&from, &message->buffer.descriptor,    1, address, &to,
                             1,     .context = &message->op.context};
  bool awaits_delivery = sender.write_signal == BY_NOTICE_AFTER_DELIVERY;
  return fi_writemsg(endpoint, &write,
                     FI_COMPLETION | (awaits_delivery ? FI_DELIVERY_COMPLETE : 0));
}

/* Returns false if the message must wait. */
static bool post(struct ofi_peer *peer, struct outgoing *message) {
  struct error error;
  fi_addr_t address = 0;
  if (ofi_peer_is_usable(peer) && (!peer->has_hello || fabric.is_halted))
    return false;
  if (!ofi_peer_is_usable(peer) || ofi_peer_address(peer, ENDPOINT_MAIN, &address, &error)) {
    free_buffer(message);
    if (ofi_peer_is_usable(peer))
      ofi_peer_fail(peer, &error);
    return true;
  }
  message_header_in(&message->buffer)->cookie = peer->remote_cookie;
  ssize_t status = (message->is_write ? post_write : post_send)(message, address);
  if (status == -FI_EAGAIN)
    return false;
  list_remove(&message->buffer.link);
  if (status)
    finish(&message->op, (int)status, 0);
  return true;
}

/* Returns true if no message waits any more. */
static bool flush(struct ofi_peer *peer) {
  for (struct outgoing *message;
       (message = LIST_FIRST(&peer->waiting, struct outgoing, buffer.link));)
    if (!post(peer, message))
      return false;
  return true;
}

static void enqueue(struct outgoing *message, const struct packet *packet, uint32_t sequence) {
  struct ofi_peer *peer = message->peer;
  *message_header_in(&message->buffer) =
      (struct message_header){.sequence = sequence, .packet = *packet};
  message->bytes = sizeof(struct message_header) + packet->bytes;
  list_append(&peer->waiting, &message->buffer.link);
  fabric.has_progressed = true;
  if (!flush(peer) && list_empty(&peer->delayed_link)) {
    list_append(&sender.delayed, &peer->delayed_link);
    process_loop_interrupt();
  }
}

/* The notice shares the write's place among the pending sends. It needs no sequence number. */
static void announce_write(struct ofi_peer *peer, uint32_t slot_index, struct list *before,
                           uint64_t number) {
  struct outgoing *notice = take_control_buffer(peer);
  if (!notice)
    return;
  notice->pending_send.number = number;
  if (before)
    list_append(before, &notice->pending_send.link);
  enqueue(notice, &(struct packet){.kind = PACKET_OFI_WRITTEN, .header.words = {slot_index}}, 0);
}

static void finish(struct fabric_op *op, int status, size_t bytes) {
  (void)bytes;
  struct outgoing *message = CONTAINER_OF(op, struct outgoing, op);
  struct ofi_peer *peer = message->peer;
  if (!status && message->is_write && sender.write_signal == BY_NOTICE_AFTER_DELIVERY)
    announce_write(peer, message->slot.index, &message->pending_send.link,
                   message->pending_send.number);
  free_buffer(message);
  peer->has_moved = true;
  struct error error;
  if (libfabric_check(status, "send to a peer", &error))
    ofi_peer_fail(peer, &error);
}

bool ofi_send_retry(void) {
  LIST_FOR_EACH(struct ofi_peer, peer, &sender.delayed, delayed_link) {
    if (flush(peer)) {
      list_remove(&peer->delayed_link);
      fabric.has_progressed = true;
    }
  }
  return !list_empty(&sender.delayed);
}

/* ---- Sending ---- */

void ofi_send_commit(struct outgoing *message, const struct packet *packet, struct list *before,
                     uint64_t number) {
  struct ofi_peer *peer = message->peer;
  message->pending_send.number = number;
  if (before)
    list_append(before, &message->pending_send.link);
  peer->has_written = message->is_write;
  bool needs_notice = message->is_write && sender.write_signal == BY_NOTICE_AT_ONCE;
  uint32_t slot_index = needs_notice ? message->slot.index : 0;
  enqueue(message, packet, peer->sent++);
  if (needs_notice)
    announce_write(peer, slot_index, before, number);
}

void ofi_send_control(struct ofi_peer *peer, const struct packet *packet, const void *payload,
                      struct list *before, uint64_t number) {
  struct outgoing *message = take_control_buffer(peer);
  if (!message)
    return;
  if (payload)
    memcpy(message_payload_in(&message->buffer), payload, packet->bytes);
  ofi_send_commit(message, packet, before, number);
}

void ofi_send_confirm(struct ofi_peer *peer) {
  if (peer->has_written && ofi_peer_decision(peer) == DECISION_FABRIC)
    ofi_send_control(peer, &(struct packet){.kind = PACKET_OFI_PROBE}, NULL, NULL, 0);
}

/* ---- Grants ---- */

bool ofi_send_add_grants(struct ofi_peer *peer, const struct receive_buffer *buffer) {
  size_t count = buffer->packet.bytes / sizeof(struct grant);
  if (count > (size_t)(MAX_GRANTS - peer->grant_count))
    return false;
  memcpy(peer->grants + peer->grant_count, buffer->payload, count * sizeof(struct grant));
  peer->grant_count += (int)count;
  return true;
}

void ofi_send_return_grants(struct ofi_peer *peer) {
  if (peer->grant_count <= 1)
    return;
  struct packet packet = {.kind = PACKET_OFI_RETURN,
                          .bytes = (uint32_t)(peer->grant_count - 1) * sizeof(struct grant)};
  peer->grant_count = 1;
  ofi_send_control(peer, &packet, peer->grants + 1, NULL, 0);
}
