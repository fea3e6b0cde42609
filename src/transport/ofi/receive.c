#include "transport/ofi/receive.h"

#include "base/fork.h"
#include "transport/ofi/grants.h"
#include "transport/ofi/send.h"

#define POSTED_RECEIVES 64
#define SHORT_BUFFERS 512
#define MAX_HELD_SHORT_BUFFERS (SHORT_BUFFERS - 2 * POSTED_RECEIVES)
/* How far a message may be ahead of its turn. It is far more than a provider's queues hold. */
#define MAX_REORDERING (1 << 16)

static struct receiver {
  struct buffer_pool short_buffers;
  size_t posted;
  size_t held[2]; /* buffers that channels keep: short ones, and slots */
} receiver;

AFTER_FORK_IN_CHILD() {
  receiver = (struct receiver){0};
}

/* ---- Delivering ---- */

static void release(struct receive_buffer *received) {
  buffer_pool_put(&CONTAINER_OF(received, struct incoming, received)->buffer);
}

static bool is_slot(const struct incoming *message) {
  return message->buffer.pool != &receiver.short_buffers;
}

static size_t payload_capacity(const struct incoming *message) {
  return is_slot(message) ? PACKET_MAX_BYTES : SHORT_PAYLOAD_BYTES;
}

static bool is_for_channel(const struct packet *packet) {
  return packet->channel_kind < CHANNEL_KINDS &&
         (packet->kind == PACKET_FRAME || packet->kind == PACKET_CREDIT ||
          (packet->kind >= PACKET_RTS && packet->kind <= PACKET_PIECE));
}

static void release_held(struct receive_buffer *received) {
  receiver.held[is_slot(CONTAINER_OF(received, struct incoming, received))]--;
  release(received);
}

/* A packet may wait in its channel for long. It keeps its buffer only if enough others remain. */
static bool may_keep_buffer(struct ofi_peer *peer, const struct incoming *message) {
  size_t held = receiver.held[is_slot(message)];
  if (is_slot(message))
    return held < grants_max_held() && grants_replenish(peer);
  return held < MAX_HELD_SHORT_BUFFERS &&
         buffer_pool_has_spare(&receiver.short_buffers, SHORT_BUFFERS);
}

static void pass_to_channel(struct ofi_peer *peer, struct incoming *message) {
  struct receive_buffer *received = &message->received;
  bool may_wait = received->packet.kind == PACKET_FRAME || received->packet.kind == PACKET_RTS;
  if (may_wait && may_keep_buffer(peer, message)) {
    receiver.held[is_slot(message)]++;
    received->release = release_held;
  } else if (may_wait) {
    if ((received = receive_buffer_create(&received->packet))) {
      received->received = received->packet.bytes;
      memcpy(received->payload, message->received.payload, received->received);
    }
    release(&message->received);
  }
  if (received)
    peer->connection->owner->arrived(peer->connection, received);
  else
    connection_fail_with_errno(peer->connection, "cannot receive a packet");
}

/* Takes over the message. Returns false if it is malformed. */
static bool deliver(struct ofi_peer *peer, struct incoming *message) {
  const struct receive_buffer *received = &message->received;
  bool is_valid = received->packet.bytes <= payload_capacity(message);
  if (is_valid && is_for_channel(&received->packet)) {
    pass_to_channel(peer, message);
    return true;
  }
  if (received->packet.kind == PACKET_OFI_GRANT)
    is_valid = is_valid && ofi_send_add_grants(peer, received);
  else if (received->packet.kind == PACKET_OFI_RETURN)
    is_valid = is_valid && grants_take_back(peer, received);
  else if (received->packet.kind == PACKET_OFI_PROBE)
    peer->has_probe = true;
  else
    is_valid = false;
  release(&message->received);
  return is_valid;
}

/* ---- Ordering ---- */

static uint32_t sequence_offset(const struct ofi_peer *peer, struct list *link) {
  return CONTAINER_OF(link, struct incoming, buffer.link)->sequence - peer->received;
}

static void reject(struct ofi_peer *peer) {
  struct error error;
  error_describe(&error, ecclInternalError, "a peer sent a malformed message over libfabric");
  ofi_peer_fail(peer, &error);
}

/* Completions come in any order, so messages are sorted by sequence number. A malformed message
 * does not advance that number, so nothing after it is ever delivered. */
static void take_in_order(struct ofi_peer *peer, struct incoming *message,
                          const struct message_header *header) {
  message->sequence = header->sequence;
  message->received = (struct receive_buffer){.packet = header->packet,
                                              .payload = message_payload_in(&message->buffer),
                                              .descriptor = -1,
                                              .received = header->packet.bytes,
                                              .release = release};
  uint32_t offset = sequence_offset(peer, &message->buffer.link);
  struct list *successor = &peer->out_of_order;
  while (successor->previous != &peer->out_of_order &&
         sequence_offset(peer, successor->previous) > offset)
    successor = successor->previous;
  list_append(successor, &message->buffer.link);
  bool is_valid = offset < MAX_REORDERING;
  if (!is_valid)
    release(&message->received);
  while (is_valid && !list_empty(&peer->out_of_order) &&
         sequence_offset(peer, peer->out_of_order.next) == 0) {
    is_valid = deliver(peer, LIST_POP(&peer->out_of_order, struct incoming, buffer.link));
    peer->received += is_valid;
    peer->has_moved = true;
    grants_replenish(peer);
  }
  if (!is_valid)
    reject(peer);
}

/* ---- Completions ---- */

/* The header is copied before it is checked, since the slot stays writable. */
void ofi_receive_write(uint32_t index) {
  struct incoming *slot = grants_find_slot(index);
  if (!slot)
    return;
  struct ofi_peer *peer = slot->writer;
  struct message_header header = *message_header_in(&slot->buffer);
  if (ofi_peer_find(&header.cookie) != peer)
    return;
  grants_use_up(slot);
  take_in_order(peer, slot, &header);
}

/* A failed receive does not say who sent the message. If a peer sent it, that peer's send has
 * failed too, or else its next message comes before its turn. */
static void finish_receive(struct fabric_op *op, int status, size_t bytes) {
  struct incoming *message = CONTAINER_OF(op, struct incoming, op);
  struct message_header header = *message_header_in(&message->buffer);
  receiver.posted--;
  struct ofi_peer *peer = !status && bytes >= sizeof header ? ofi_peer_find(&header.cookie) : NULL;
  bool is_whole = bytes == sizeof header + header.packet.bytes;
  if (peer && is_whole && header.packet.kind != PACKET_OFI_WRITTEN) {
    take_in_order(peer, message, &header);
    return;
  }
  buffer_pool_put(&message->buffer);
  if (peer && is_whole)
    ofi_receive_write((uint32_t)header.packet.header.words[0]);
  else if (peer)
    reject(peer);
}

/* ---- Posting ---- */

static size_t receives_wanted(void) {
  return size_min(POSTED_RECEIVES, fabric.info->rx_attr->size);
}

static ecclResult_t post_receives(struct error *error) {
  for (struct incoming *message;
       receiver.posted < receives_wanted() &&
       (message = (struct incoming *)buffer_pool_get(&receiver.short_buffers,
                                                     receiver.posted ? SHORT_BUFFERS : SIZE_MAX));
       receiver.posted++) {
    message->op.done = finish_receive;
    ssize_t status =
        fi_recv(fabric.endpoints[ENDPOINT_MAIN].ep, message_header_in(&message->buffer),
                SHORT_BUFFER_BYTES - HEADER_OFFSET, message->buffer.descriptor, FI_ADDR_UNSPEC,
                &message->op.context);
    if (status) {
      buffer_pool_put(&message->buffer);
      return status == -FI_EAGAIN ? ecclSuccess : libfabric_check(status, "post a receive", error);
    }
  }
  return ecclSuccess;
}

bool ofi_receive_post(void) {
  if (!fabric.is_halted && post_receives(&fabric.failure))
    fabric.is_halted = true;
  return receiver.posted < receives_wanted();
}

ecclResult_t ofi_receive_open(struct error *error) {
  receiver.posted = 0;
  grants_open();
  buffer_pool_init(&receiver.short_buffers, sizeof(struct incoming), SHORT_BUFFER_BYTES, FI_RECV);
  TRY(buffer_pool_grow(&receiver.short_buffers, error));
  return post_receives(error);
}

void ofi_receive_close(void) {
  grants_close();
  buffer_pool_free(&receiver.short_buffers);
}

void ofi_receive_forget(struct ofi_peer *peer) {
  for (struct incoming *message;
       (message = LIST_FIRST(&peer->out_of_order, struct incoming, buffer.link));)
    buffer_pool_put(&message->buffer);
  grants_remove_peer(peer);
}
