#include "transport/ofi/channel.h"

#include "base/lock.h"
#include "transport/ofi/fetch.h"
#include "transport/ofi/loan.h"
#include "transport/ofi/ofi.h"
#include "transport/registration.h"

struct pool frame_pool;

/* Its partner is NULL if the link has been broken for want of one. */
static struct ofi_channel *ofi_of(struct channel *channel) {
  struct ofi_channel *ofi = CONTAINER_OF(channel, struct ofi_channel, channel);
  if (!ofi->receipts.next) {
    list_init(&ofi->receipts);
    list_init(&ofi->loans);
    list_init(&ofi->fetches);
    ofi->partner = partner_on(channel->connection);
  }
  return ofi;
}

struct region *channel_kept_region(const struct ofi_channel *ofi, const void *address,
                                   size_t bytes) {
  struct region *region = registration_find(ofi->channel.table, address, bytes);
  if (region)
    region->users++;
  return region;
}

void channel_answer(struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                    enum loan_outcome outcome, struct list *before) {
  struct packet packet = channel_packet(&ofi->channel, kind);
  packet.header.words[LOAN_NUMBER] = number;
  packet.header.words[LOAN_OUTCOME] = outcome;
  partner_post(ofi->partner, &packet, NULL, before, number);
}

void channel_fail(const struct ofi_channel *ofi, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "in a transfer with rank %d, %s", ofi->channel.peer,
                 cause->text);
  ofi->channel.table->events->broken(ofi->channel.table, &error);
}

static bool ofi_reaches(const struct peer_info *a, const struct peer_info *b) {
  return a->fabric && a->fabric == b->fabric;
}

/* A frame that is read straight to its place takes no room at the receiver. */
static size_t room_for(size_t bytes) {
  return bytes > FRAME_MAX_BYTES ? 0 : bytes;
}

/* ---- Sending ---- */

static bool has_room(struct ofi_channel *ofi, size_t bytes) {
  return ofi->partner && partner_is_clear(ofi->partner) &&
         credits_suffice(&ofi->credits, &ofi->channel, room_for(bytes));
}

/* Every frame counts as lent, since the provider needs this process until it has completed. */
static bool ofi_send(struct channel *channel, struct send_request *send) {
  struct ofi_channel *ofi = ofi_of(channel);
  size_t bytes = send->frame.bytes;
  if (!has_room(ofi, bytes) && (ofi_poll(), !has_room(ofi, bytes)))
    return false;
  credits_spend(&ofi->credits, room_for(bytes));
  uint64_t number = ++ofi->frames_sent;
  if (bytes <= PARTNER_MAX_BYTES) {
    struct packet packet = channel_packet(channel, PACKET_FRAME);
    packet.header = send->frame.header;
    packet.bytes = send->frame.bytes;
    partner_post(ofi->partner, &packet, send->payload, &ofi->receipts, number);
  } else if (!loan_make(ofi, send, number)) {
    loan_end_range(ofi, number, number);
    return false;
  }
  send->zero_copy_id = number;
  return true;
}

static bool is_settled(struct ofi_channel *ofi, uint64_t number) {
  LIST_FOR_EACH(struct receipt, receipt, &ofi->receipts, link) {
    if (!receipt->is_apart || receipt->number >= number)
      return receipt->number > number;
  }
  return true;
}

static bool ofi_is_returned(struct channel *channel, uint64_t loan) {
  struct ofi_channel *ofi = ofi_of(channel);
  return is_settled(ofi, loan) || (ofi_poll(), is_settled(ofi, loan));
}

/* A collective's frames are all read to the pool, so only its loans touch its buffers. */
static void ofi_recall(struct channel *channel, uint64_t id) {
  loan_end_range(ofi_of(channel), id == ZERO_COPY_ALL ? 0 : id, id);
}

/* ---- Receiving ---- */

/* Of the first frame; NULL if that came whole. */
static struct fetch *first_fetch(struct ofi_channel *ofi) {
  if (ofi->credits.first->packet.kind != PACKET_RTS)
    return NULL;
  return LIST_FIRST(&ofi->fetches, struct fetch, link);
}

static uint32_t first_bytes(struct ofi_channel *ofi) {
  const struct fetch *fetch = first_fetch(ofi);
  return fetch ? (uint32_t)fetch->terms.bytes : ofi->credits.first->packet.bytes;
}

static bool ofi_peek(struct channel *channel, struct frame *frame) {
  struct ofi_channel *ofi = ofi_of(channel);
  if (!ofi->credits.first && (ofi_poll(), !ofi->credits.first))
    return false;
  *frame = (struct frame){ofi->credits.first->packet.header, first_bytes(ofi)};
  return true;
}

static bool is_whole(const struct fetch *fetch) {
  return fetch->state == FETCH_WHOLE || (ofi_poll(), fetch->state == FETCH_WHOLE);
}

static const void *ofi_borrow(struct channel *channel, struct send_request *reply) {
  (void)reply;
  struct ofi_channel *ofi = ofi_of(channel);
  const struct fetch *fetch = first_fetch(ofi);
  if (!fetch)
    return ofi->credits.first->payload;
  return is_whole(fetch) ? fetch->to : NULL;
}

static bool ofi_copy_out(struct channel *channel, void *to, bool is_nontemporal,
                         struct send_request *next) {
  (void)is_nontemporal;
  (void)next;
  struct ofi_channel *ofi = ofi_of(channel);
  struct fetch *fetch = first_fetch(ofi);
  if (fetch && fetch->state == FETCH_PLACELESS)
    fetch_place(fetch, to);
  const void *payload = ofi_borrow(channel, NULL);
  if (payload && payload != to)
    library_copy(to, payload, first_bytes(ofi));
  return payload != NULL;
}

static bool ofi_release(struct channel *channel) {
  struct ofi_channel *ofi = ofi_of(channel);
  size_t room = room_for(first_bytes(ofi));
  struct fetch *fetch = first_fetch(ofi);
  if (fetch && fetch->state == FETCH_PLACELESS)
    channel_answer(ofi, PACKET_FIN, fetch->terms.number, OUTCOME_UNREAD, NULL);
  if (fetch)
    fetch_end(fetch);
  struct packet credit;
  if (credits_release(&ofi->credits, channel, room, &credit))
    partner_post(ofi->partner, &credit, NULL, NULL, 0);
  return true;
}

/* Each of these returns false for a malformed packet, and else has taken over the delivery. */

static bool take_loan(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  struct loan_terms terms;
  if (buffer->packet.bytes != sizeof terms)
    return false;
  memcpy(&terms, buffer->payload, sizeof terms);
  size_t limit = ofi->channel.channel_kind == CHANNEL_P2P ? LOAN_MAX_BYTES : FRAME_MAX_BYTES;
  if (terms.bytes <= PARTNER_MAX_BYTES || terms.bytes > limit ||
      !credits_allow(&ofi->credits, &ofi->channel, room_for(terms.bytes)) ||
      !fetch_begin(ofi, &terms))
    return false;
  credits_hold(&ofi->credits, buffer, room_for(terms.bytes));
  return true;
}

static bool take_answer(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  const uint64_t *words = buffer->packet.header.words;
  if (words[LOAN_OUTCOME] > OUTCOME_RECALLED)
    return false;
  if (buffer->packet.kind == PACKET_FIN)
    loan_take_back(ofi, words[LOAN_NUMBER], (enum loan_outcome)words[LOAN_OUTCOME]);
  else
    fetch_hear_verdict(ofi, words[LOAN_NUMBER], (enum loan_outcome)words[LOAN_OUTCOME]);
  receive_buffer_free(buffer);
  return true;
}

static bool take(struct ofi_channel *ofi, struct receive_buffer *buffer) {
  uint32_t kind = buffer->packet.kind;
  if (!ofi->partner || !receive_buffer_is_complete(buffer))
    return false;
  if (kind == PACKET_RTS)
    return take_loan(ofi, buffer);
  if (kind == PACKET_FIN || kind == PACKET_FIN_ACK)
    return take_answer(ofi, buffer);
  return credits_take(&ofi->credits, &ofi->channel, buffer);
}

static void ofi_deliver(struct channel *channel, struct receive_buffer *buffer) {
  if (!take(ofi_of(channel), buffer)) {
    channel_reject(channel);
    receive_buffer_free(buffer);
  }
}

static void ofi_close_channel(struct channel *channel) {
  struct ofi_channel *ofi = CONTAINER_OF(channel, struct ofi_channel, channel);
  if (!ofi->partner)
    return;
  LIST_FOR_EACH(struct fetch, fetch, &ofi->fetches, link) {
    fetch_end(fetch);
  }
  ofi_recall(channel, ZERO_COPY_ALL);
  while (LIST_POP(&ofi->receipts, struct receipt, link)) {
  }
  credits_close(&ofi->credits);
}

static const struct transport_driver driver = {
    .advertise = ofi_advertise,
    .receive_hello = ofi_greeted,
    .shut_down = ofi_shut_down,
    .halt = ofi_halt,
    .register_memory = ofi_register,
    .deregister_memory = region_drop,
    .visit_providers = ofi_visit_providers,
};

const struct transport ofi_transport = {
    .name = "ofi",
    .is_network = true,
    .connection_kind = CONNECTION_TCP,
    .channel_size = sizeof(struct ofi_channel),
    .driver = &driver,
    .p2p_zero_copy_bytes = LOAN_MAX_BYTES,
    .reaches = ofi_reaches,
    .send = ofi_send,
    .peek = ofi_peek,
    .recv_view = ofi_borrow,
    .recv = ofi_copy_out,
    .consume = ofi_release,
    .zero_copy_done = ofi_is_returned,
    .revoke = ofi_recall,
    .receive_packet = ofi_deliver,
    .close = ofi_close_channel,
};
