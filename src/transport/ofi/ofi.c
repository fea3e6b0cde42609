/* The operations of an ofi channel. ofi/channel.h describes the protocol. */
#include "transport/ofi/ofi.h"

#include "base/lock.h"
#include "transport/long_copy.h"
#include "transport/ofi/driver.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/rendezvous_send.h"
#include "transport/ofi/rma_read.h"
#include "transport/ofi/setup.h"
#include "transport/tcp/tcp.h"

#include <assert.h>

/* Initialises the channel on first use. If its `peer` cannot be made, that stays NULL and the
 * connection has failed. */
static struct ofi_channel *ofi_of(struct channel *channel) {
  struct ofi_channel *ofi = CONTAINER_OF(channel, struct ofi_channel, channel);
  if (!ofi->pending_sends.next) {
    list_init(&ofi->pending_sends);
    list_init(&ofi->rendezvous_sends);
    list_init(&ofi->reads);
    ofi->peer = setup_find_peer(channel->connection);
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

/* ---- Connecting, or falling back to TCP ---- */

static enum decision decision_of(const struct ofi_channel *ofi) {
  return ofi->peer ? ofi_peer_decision(ofi->peer) : DECISION_NONE;
}

/* Nothing is sent before the decision, so the channel has no state to carry over. */
static ecclResult_t ofi_connect(struct channel *channel, struct error *error) {
  struct ofi_channel *ofi = ofi_of(channel);
  if (!decision_of(ofi))
    ofi_poll();
  if (decision_of(ofi) != DECISION_TCP)
    return decision_of(ofi) ? ecclSuccess : ecclInProgress;
  struct peer_table *table = channel->table;
  char ranks[2][PEER_TEXT_SIZE];
  error_describe(error, ecclSystemError, "libfabric cannot connect %s and %s: %s",
                 host_name_rank(&table->info.host, table->rank, ranks[0]),
                 host_name_rank(&table->infos[channel->peer].host, channel->peer, ranks[1]),
                 ofi->peer->refusal.text);
  if (table->requires_fabric || ofi->credits.first) {
    if (!ofi->has_failed)
      table->events->broken(table, error);
    ofi->has_failed = true;
    return ecclSystemError;
  }
  assert(tcp_transport.channel_size <= sizeof *ofi);
  memset(channel + 1, 0, sizeof *ofi - sizeof *channel);
  channel->transport = &tcp_transport;
  table->events->fell_back(table, error);
  return ecclSuccess;
}

static bool is_on_fabric(struct channel *channel) {
  struct error error;
  return decision_of(ofi_of(channel)) == DECISION_FABRIC ||
         (ofi_connect(channel, &error) == ecclSuccess && channel->transport == &ofi_transport);
}

static bool has_fallen_back(const struct channel *channel) {
  return channel->transport != &ofi_transport;
}

/* ---- Sending ---- */

static bool has_credits(const struct ofi_channel *ofi, size_t bytes) {
  return credits_can_send(&ofi->credits, &ofi->channel, credit_bytes(bytes));
}

static void drop_reply(struct ofi_channel *ofi) {
  if (ofi->reply)
    ofi_send_cancel(ofi->reply);
  ofi->reply = NULL;
}

/* The frame gets a zero-copy id although it is copied, because the provider needs this process to
 * stay alive and poll until the message has completed. */
static bool send_copy(struct ofi_channel *ofi, struct outgoing_frame *send) {
  struct packet packet = channel_frame_packet(&ofi->channel, &send->frame);
  struct outgoing *message = ofi->reply ? ofi->reply : ofi_send_reserve(ofi->peer, packet.bytes);
  ofi->reply = NULL;
  if (!message)
    return false;
  char *payload = message_payload_in(&message->buffer);
  if (packet.bytes && payload != outgoing_frame_buffer(send))
    library_copy(payload, send->payload, packet.bytes);
  send->zero_copy_id = ++ofi->frames_sent;
  ofi_send_commit(message, &packet, &ofi->pending_sends, send->zero_copy_id);
  return true;
}

static bool try_send(struct ofi_channel *ofi, struct outgoing_frame *send) {
  if (send->frame.bytes > FRAME_MAX_BYTES && has_credits(ofi, send->frame.bytes)) {
    if (rendezvous_send_start(ofi, send, ofi->frames_sent + 1)) {
      send->zero_copy_id = ++ofi->frames_sent;
      return true;
    }
    send->frame.bytes = FRAME_MAX_BYTES;
  }
  return has_credits(ofi, send->frame.bytes) && send_copy(ofi, send);
}

static bool ofi_send(struct channel *channel, struct outgoing_frame *send) {
  if (!is_on_fabric(channel))
    return has_fallen_back(channel) && channel_send(channel, send);
  struct ofi_channel *ofi = ofi_of(channel);
  if (!try_send(ofi, send) && (ofi_poll(), !try_send(ofi, send)))
    return false;
  credits_spend(&ofi->credits, credit_bytes(send->frame.bytes));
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

static void ofi_reclaim(struct channel *channel, uint64_t id) {
  drop_reply(ofi_of(channel));
  rendezvous_send_reclaim(ofi_of(channel), id == ZERO_COPY_ALL ? 0 : id, id);
}

/* ---- Receiving ---- */

/* The read of the first queued frame; NULL if that frame was copied. */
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
  if (!ofi->credits.first && !is_on_fabric(channel))
    return has_fallen_back(channel) && channel_peek(channel, frame);
  if (!ofi->credits.first && (ofi_poll(), !ofi->credits.first))
    return false;
  *frame = (struct frame){ofi->credits.first->packet.header, first_bytes(ofi)};
  return true;
}

/* A reply that got a message must not wait for credits, since it may hold the peer's only slot. */
static const void *ofi_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  struct ofi_channel *ofi = ofi_of(channel);
  if (first_read(ofi))
    return NULL;
  const struct receive_buffer *first = ofi->credits.first;
  if (reply && !ofi->reply && frame_is_long(first->packet.bytes) &&
      decision_of(ofi) == DECISION_FABRIC && has_credits(ofi, first->packet.bytes) &&
      (ofi->reply = ofi_send_reserve(ofi->peer, first->packet.bytes)))
    reply->state.buffer = message_payload_in(&ofi->reply->buffer);
  return first->payload;
}

static bool ofi_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  (void)next;
  struct ofi_channel *ofi = ofi_of(channel);
  struct rma_read *read = first_read(ofi);
  if (!read) {
    long_copy(to, ofi->credits.first->payload, first_bytes(ofi), is_nontemporal);
    return true;
  }
  if (read->state == READ_NO_DESTINATION)
    rma_read_set_destination(read, to);
  return read->state == READ_COMPLETE || (ofi_poll(), read->state == READ_COMPLETE);
}

static bool ofi_consume(struct channel *channel) {
  struct ofi_channel *ofi = ofi_of(channel);
  size_t room = credit_bytes(first_bytes(ofi));
  struct rma_read *read = first_read(ofi);
  if (read && read->state == READ_NO_DESTINATION)
    ofi_channel_send_fin(ofi, read->rts.number, FIN_UNREAD);
  if (read)
    rma_read_free(read);
  struct packet credit;
  if (credits_consume(&ofi->credits, channel, room, &credit))
    ofi_send_control(ofi->peer, &credit, NULL, NULL, 0);
  return true;
}

static bool take_rts(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  struct rts_payload rts;
  if (buffer->packet.bytes != sizeof rts)
    return false;
  memcpy(&rts, buffer->payload, sizeof rts);
  if (ofi->channel.kind != CHANNEL_P2P || rts.bytes <= FRAME_MAX_BYTES ||
      rts.bytes > OFI_RENDEZVOUS_MAX_BYTES ||
      !credits_can_receive(&ofi->credits, &ofi->channel, credit_bytes(rts.bytes)) ||
      !rma_read_create(ofi, &rts))
    return false;
  credits_enqueue(&ofi->credits, buffer, credit_bytes(rts.bytes));
  return true;
}

static bool take_rendezvous_packet(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  const uint64_t *words = buffer->packet.header.words;
  if (words[FIN_STATUS] > FIN_RECLAIMED)
    return false;
  if (buffer->packet.kind == PACKET_FIN)
    rendezvous_send_receive_fin(ofi, words[FIN_NUMBER], (enum fin_status)words[FIN_STATUS]);
  else if (buffer->packet.kind == PACKET_FIN_ACK)
    rma_read_receive_fin_ack(ofi, words[FIN_NUMBER], (enum fin_status)words[FIN_STATUS]);
  else if (!rma_read_receive_piece(ofi, buffer))
    return false;
  receive_buffer_free(buffer);
  return true;
}

/* The peer's first frame on the fabric may overtake its decision. */
static bool ofi_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  struct ofi_channel *ofi = ofi_of(channel);
  if (decision_of(ofi) == DECISION_TCP)
    return ofi_connect(channel, &(struct error){0}) == ecclSuccess &&
           tcp_transport.receive_packet(channel, buffer);
  uint32_t kind = buffer->packet.kind;
  if (!ofi->peer || ofi->peer->own_decision != DECISION_FABRIC ||
      !receive_buffer_is_complete(buffer))
    return false;
  if (kind == PACKET_RTS)
    return take_rts(ofi, buffer);
  if (kind == PACKET_FIN || kind == PACKET_FIN_ACK || kind == PACKET_PIECE)
    return take_rendezvous_packet(ofi, buffer);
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
  /* The decision lasts as long as the connection, and a later communicator should try again. */
  if (ofi->has_failed)
    connection_close(channel->connection, PEER_LOST);
}

static size_t ofi_p2p_zero_copy_bytes(const struct channel *channel, const void *buffer,
                                      size_t bytes) {
  (void)buffer;
  const struct ofi_peer *peer = channel->connection->ofi;
  return peer && rendezvous_send_is_possible(peer) ? size_min(bytes, OFI_RENDEZVOUS_MAX_BYTES) : 0;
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
    .connect = ofi_connect,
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
