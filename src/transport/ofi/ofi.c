/* The operations of an ofi channel. ofi/channel.h describes the protocol. */
#include "transport/ofi/ofi.h"

#include "base/lock.h"
#include "transport/ofi/driver.h"
#include "transport/ofi/rendezvous_send.h"
#include "transport/ofi/rma_read.h"

/* Initialises the channel on first use. If its `peer` cannot be made, that stays NULL and the
 * connection has failed. */
static struct ofi_channel *ofi_of(struct channel *channel) {
  struct ofi_channel *ofi = CONTAINER_OF(channel, struct ofi_channel, channel);
  if (!ofi->pending_sends.next) {
    list_init(&ofi->pending_sends);
    list_init(&ofi->rendezvous_sends);
    list_init(&ofi->reads);
    ofi->peer = ofi_peer_get(channel->connection);
  }
  return ofi;
}

static bool ofi_reaches(const struct peer_info *a, const struct peer_info *b) {
  return a->fabric && a->fabric == b->fabric;
}

/* A longer frame is read straight into its destination, so it takes no memory at the receiver. */
static size_t credit_bytes(size_t bytes) {
  return bytes > FRAME_MAX_BYTES ? 0 : bytes;
}

/* ---- Sending ---- */

static bool has_room(struct ofi_channel *ofi, size_t bytes) {
  return ofi->peer && ofi_peer_can_send(ofi->peer) &&
         credits_can_send(&ofi->credits, &ofi->channel, credit_bytes(bytes));
}

/* Every frame gets a zero-copy id, even if it was copied, because the provider needs this process
 * to stay alive and poll until the frame has completed. */
static bool ofi_send(struct channel *channel, struct outgoing_frame *send) {
  struct ofi_channel *ofi = ofi_of(channel);
  size_t bytes = send->frame.bytes;
  if (!has_room(ofi, bytes) && (ofi_poll(), !has_room(ofi, bytes)))
    return false;
  credits_spend(&ofi->credits, credit_bytes(bytes));
  uint64_t number = ++ofi->frames_sent;
  if (bytes <= OFI_EAGER_MAX_BYTES) {
    struct packet packet = channel_frame_packet(channel, &send->frame);
    ofi_peer_send(ofi->peer, &packet, send->payload, &ofi->pending_sends, number);
  } else if (!rendezvous_send_start(ofi, send, number)) {
    rendezvous_send_reclaim(ofi, number, number);
    return false;
  }
  send->zero_copy_id = number;
  return true;
}

static bool is_done(struct ofi_channel *ofi, uint64_t number) {
  LIST_FOR_EACH(struct pending_send, pending_send, &ofi->pending_sends, link) {
    if (!pending_send->completes_out_of_order || pending_send->number >= number)
      return pending_send->number > number;
  }
  return true;
}

static bool ofi_zero_copy_done(struct channel *channel, uint64_t id) {
  struct ofi_channel *ofi = ofi_of(channel);
  return is_done(ofi, id) || (ofi_poll(), is_done(ofi, id));
}

/* A collective's frames are always read into ofi_frame_pool, so only its sends can touch the
 * caller's buffers. */
static void ofi_reclaim(struct channel *channel, uint64_t id) {
  rendezvous_send_reclaim(ofi_of(channel), id == ZERO_COPY_ALL ? 0 : id, id);
}

/* ---- Receiving ---- */

/* The read of the first queued frame; NULL if that frame was sent eagerly. */
static struct rma_read *first_read(struct ofi_channel *ofi) {
  if (ofi->credits.first->packet.kind != PACKET_RTS)
    return NULL;
  return LIST_FIRST(&ofi->reads, struct rma_read, link);
}

static uint32_t first_bytes(struct ofi_channel *ofi) {
  const struct rma_read *read = first_read(ofi);
  return read ? (uint32_t)read->rts.bytes : ofi->credits.first->packet.bytes;
}

static bool ofi_peek(struct channel *channel, struct frame *frame) {
  struct ofi_channel *ofi = ofi_of(channel);
  if (!ofi->credits.first && (ofi_poll(), !ofi->credits.first))
    return false;
  *frame = (struct frame){ofi->credits.first->packet.header, first_bytes(ofi)};
  return true;
}

static bool is_complete(const struct rma_read *read) {
  return read->state == READ_COMPLETE || (ofi_poll(), read->state == READ_COMPLETE);
}

static const void *ofi_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  (void)reply;
  struct ofi_channel *ofi = ofi_of(channel);
  const struct rma_read *read = first_read(ofi);
  if (!read)
    return ofi->credits.first->payload;
  return is_complete(read) ? read->to : NULL;
}

static bool ofi_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  (void)is_nontemporal;
  (void)next;
  struct ofi_channel *ofi = ofi_of(channel);
  struct rma_read *read = first_read(ofi);
  if (read && read->state == READ_NO_DESTINATION)
    rma_read_set_destination(read, to);
  const void *payload = ofi_recv_view(channel, NULL);
  if (payload && payload != to)
    library_copy(to, payload, first_bytes(ofi));
  return payload != NULL;
}

static bool ofi_consume(struct channel *channel) {
  struct ofi_channel *ofi = ofi_of(channel);
  size_t room = credit_bytes(first_bytes(ofi));
  struct rma_read *read = first_read(ofi);
  if (read && read->state == READ_NO_DESTINATION)
    ofi_channel_send_fin(ofi, PACKET_FIN, read->rts.number, FIN_UNREAD, NULL);
  if (read)
    rma_read_free(read);
  struct packet credit;
  if (credits_consume(&ofi->credits, channel, room, &credit))
    ofi_peer_send(ofi->peer, &credit, NULL, NULL, 0);
  return true;
}

static bool take_rts(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  struct rts_payload rts;
  if (buffer->packet.bytes != sizeof rts)
    return false;
  memcpy(&rts, buffer->payload, sizeof rts);
  size_t limit = ofi->channel.kind == CHANNEL_P2P ? OFI_RENDEZVOUS_MAX_BYTES : FRAME_MAX_BYTES;
  if (rts.bytes <= OFI_EAGER_MAX_BYTES || rts.bytes > limit ||
      !credits_can_receive(&ofi->credits, &ofi->channel, credit_bytes(rts.bytes)) ||
      !rma_read_create(ofi, &rts))
    return false;
  credits_enqueue(&ofi->credits, buffer, credit_bytes(rts.bytes));
  return true;
}

static bool take_fin(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  const uint64_t *words = buffer->packet.header.words;
  if (words[FIN_STATUS] > FIN_RECLAIMED)
    return false;
  if (buffer->packet.kind == PACKET_FIN)
    rendezvous_send_receive_fin(ofi, words[FIN_NUMBER], (enum fin_status)words[FIN_STATUS]);
  else
    rma_read_receive_fin_ack(ofi, words[FIN_NUMBER], (enum fin_status)words[FIN_STATUS]);
  receive_buffer_free(buffer);
  return true;
}

static bool ofi_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  struct ofi_channel *ofi = ofi_of(channel);
  uint32_t kind = buffer->packet.kind;
  if (!ofi->peer || !receive_buffer_is_complete(buffer))
    return false;
  if (kind == PACKET_RTS)
    return take_rts(ofi, buffer);
  if (kind == PACKET_FIN || kind == PACKET_FIN_ACK)
    return take_fin(ofi, buffer);
  return credits_receive_packet(&ofi->credits, channel, buffer);
}

static void ofi_close_channel(struct channel *channel) {
  struct ofi_channel *ofi = CONTAINER_OF(channel, struct ofi_channel, channel);
  if (!ofi->peer)
    return;
  LIST_FOR_EACH(struct rma_read, read, &ofi->reads, link) {
    rma_read_free(read);
  }
  ofi_reclaim(channel, ZERO_COPY_ALL);
  while (LIST_POP(&ofi->pending_sends, struct pending_send, link)) {
  }
  credits_close(&ofi->credits);
}

static size_t ofi_p2p_zero_copy_bytes(const void *buffer, size_t bytes) {
  (void)buffer;
  return size_min(bytes, OFI_RENDEZVOUS_MAX_BYTES);
}

const struct transport ofi_transport = {
    .name = "ofi",
    .is_network = true,
    .connection_kind = CONNECTION_TCP,
    .channel_size = sizeof(struct ofi_channel),
    .driver = &ofi_driver,
    .link = OFI_LINK_MODEL,
    .p2p_zero_copy_bytes = ofi_p2p_zero_copy_bytes,
    .reaches = ofi_reaches,
    .send = ofi_send,
    .peek = ofi_peek,
    .recv_view = ofi_recv_view,
    .recv = ofi_recv,
    .consume = ofi_consume,
    .zero_copy_done = ofi_zero_copy_done,
    .reclaim = ofi_reclaim,
    .receive_packet = ofi_receive_packet,
    .close = ofi_close_channel,
};
