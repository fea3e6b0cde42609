#include "transport/ofi/partner.h"

#include <stdlib.h>
#include <string.h>

/* What providers send without a rendezvous of their own. */
#define MESSAGE_BYTES (16 * KIB)
#define POSTED_RECEIVES 64
#define MAX_UNFINISHED 64
/* Far more than a provider's queues hold. */
#define MAX_OVERTAKING (1 << 16)

struct hello_card {
  struct ticket ticket;
  char name[FABRIC_NAME_BYTES];
};

struct slot {
  struct buffer_record buffer;
  struct transfer transfer;
  size_t bytes;
  struct partner *partner; /* of a message on its way out */
  struct receipt receipt;
};

static struct {
  struct partner **table;
  uint32_t count;
  struct list delayed; /* partners with waiting messages */
  struct pool slots;
  size_t posted; /* receives */
} partners;

static struct slot *take_slot(void (*done)(struct transfer *, int, size_t)) {
  struct slot *slot = (struct slot *)pool_take(&partners.slots);
  if (slot) {
    slot->transfer.done = done;
    list_init(&slot->receipt.link);
  }
  return slot;
}

static void free_slot(struct slot *slot) {
  list_remove(&slot->receipt.link);
  list_remove(&slot->buffer.link);
  pool_give(&partners.slots, &slot->buffer);
}

static struct preamble *preamble_of(const struct slot *slot) {
  return (void *)slot->buffer.data;
}

static size_t message_bytes(void) {
  return size_min(MESSAGE_BYTES, fabric.info->ep_attr->max_msg_size);
}

static bool is_gone(const struct partner *partner) {
  return partner->connection->state == CONNECTION_CLOSED;
}

static void break_for_memory(struct connection *connection) {
  struct error error;
  (void)error_no_memory(&error);
  connection_fail(connection, &error);
}

/* ---- Sending ---- */

/* The peer may have left in good order, and its link would say so. */
static void lose(struct partner *partner, ssize_t status) {
  while (connection_receive(partner->connection, NULL)) {
  }
  if (!is_gone(partner))
    LOG(LOG_WARN, "libfabric cannot send to a peer (%s)", libfabric.strerror((int)-status));
  connection_close(partner->connection, PEER_LOST);
}

static void finish_send(struct transfer *transfer, int status, size_t bytes) {
  (void)bytes;
  struct slot *slot = CONTAINER_OF(transfer, struct slot, transfer);
  struct partner *partner = slot->partner;
  partner->unfinished--;
  free_slot(slot);
  if (status)
    lose(partner, status);
}

/* False if the slot must wait. */
static bool hand_over(struct partner *partner, struct slot *slot) {
  struct error error;
  void *descriptor = NULL;
  fi_addr_t address = 0;
  if (!is_gone(partner) && (!partner->has_greeted || fabric.is_halted))
    return false;
  if (!is_gone(partner) && (partner_address(partner, PORT_MAIN, &address, &error) ||
                            region_describe(slot->buffer.region, PORT_MAIN, &descriptor, &error)))
    connection_fail(partner->connection, &error);
  preamble_of(slot)->ticket = partner->held;
  ssize_t status = is_gone(partner)
                       ? -FI_ENOTCONN
                       : fi_send(fabric.ports[PORT_MAIN].endpoint, slot->buffer.data, slot->bytes,
                                 descriptor, address, &slot->transfer.context);
  if (status == -FI_EAGAIN)
    return false;
  list_remove(&slot->buffer.link);
  if (status)
    finish_send(&slot->transfer, (int)status, 0);
  return true;
}

/* Whether nothing waits any more. */
static bool flush(struct partner *partner) {
  for (struct slot *slot; (slot = LIST_FIRST(&partner->waiting, struct slot, buffer.link));)
    if (!hand_over(partner, slot))
      return false;
  return true;
}

bool partner_is_clear(const struct partner *partner) {
  return partner->has_greeted && !is_gone(partner) && list_empty(&partner->waiting) &&
         partner->unfinished < MAX_UNFINISHED;
}

void partner_post(struct partner *partner, const struct packet *packet, const void *payload,
                  struct list *before, uint64_t number) {
  size_t done = 0;
  do {
    struct slot *slot = take_slot(finish_send);
    if (!slot) {
      break_for_memory(partner->connection);
      return;
    }
    size_t bytes = size_min(packet->bytes - done, message_bytes() - sizeof(struct preamble));
    *preamble_of(slot) = (struct preamble){.sequence = partner->sent++, .packet = *packet};
    if (bytes)
      memcpy(preamble_of(slot) + 1, (const char *)payload + done, bytes);
    done += bytes;
    slot->bytes = sizeof(struct preamble) + bytes;
    slot->partner = partner;
    slot->receipt.number = number;
    if (before)
      list_append(before, &slot->receipt.link);
    list_append(&partner->waiting, &slot->buffer.link);
    partner->unfinished++;
  } while (done < packet->bytes);
  if (!flush(partner) && list_empty(&partner->among_delayed)) {
    list_append(&partners.delayed, &partner->among_delayed);
    poller_interrupt();
  }
}

/* ---- Receiving ---- */

static bool is_between_channels(const struct packet *packet) {
  return packet->channel_kind < CHANNEL_KINDS && packet->bytes <= PARTNER_MAX_BYTES &&
         (packet->kind == PACKET_FRAME || packet->kind == PACKET_CREDIT ||
          packet->kind == PACKET_RTS || packet->kind == PACKET_FIN ||
          packet->kind == PACKET_FIN_ACK);
}

/* False if the message is malformed. */
static bool unpack(struct partner *partner, const struct slot *slot) {
  const struct preamble *preamble = preamble_of(slot);
  if (!is_between_channels(&preamble->packet))
    return false;
  if (!partner->filling && !(partner->filling = receive_buffer_create(&preamble->packet))) {
    break_for_memory(partner->connection);
    return false;
  }
  struct receive_buffer *buffer = partner->filling;
  size_t bytes = slot->bytes - sizeof *preamble;
  if (bytes > buffer->packet.bytes - buffer->received)
    return false;
  memcpy(buffer->payload + buffer->received, preamble + 1, bytes);
  buffer->received += bytes;
  if (receive_buffer_is_complete(buffer)) {
    partner->filling = NULL;
    partner->connection->owner->arrived(partner->connection, buffer);
  }
  return true;
}

static uint32_t lead_of(const struct partner *partner, const struct slot *slot) {
  return preamble_of(slot)->sequence - partner->received;
}

/* Completions come in any order. After a malformed message, no other is ever the next. */
static void take_in_order(struct partner *partner, struct slot *slot) {
  struct list *place = &partner->early;
  while (place->previous != &partner->early &&
         lead_of(partner, CONTAINER_OF(place->previous, struct slot, buffer.link)) >
             lead_of(partner, slot))
    place = place->previous;
  list_append(place, &slot->buffer.link);
  bool is_sound = lead_of(partner, slot) < MAX_OVERTAKING;
  if (!is_sound)
    free_slot(slot);
  while (is_sound && (slot = LIST_FIRST(&partner->early, struct slot, buffer.link)) &&
         lead_of(partner, slot) == 0) {
    is_sound = unpack(partner, slot);
    partner->received += is_sound;
    free_slot(slot);
  }
  if (!is_sound)
    connection_close(partner->connection, PEER_LOST);
}

static struct partner *sender_of(const struct slot *slot) {
  const struct ticket *ticket = &preamble_of(slot)->ticket;
  if (slot->bytes < sizeof(struct preamble) || slot->bytes > message_bytes() ||
      ticket->index >= partners.count)
    return NULL;
  struct partner *partner = partners.table[ticket->index];
  return partner && secret_equal(&ticket->secret, &partner->issued.secret) ? partner : NULL;
}

/* A receive that failed names no sender. If that was a partner, its send has failed too. */
static void finish_receive(struct transfer *transfer, int status, size_t bytes) {
  struct slot *slot = CONTAINER_OF(transfer, struct slot, transfer);
  partners.posted--;
  slot->bytes = bytes;
  struct partner *partner = status ? NULL : sender_of(slot);
  if (partner)
    take_in_order(partner, slot);
  else
    free_slot(slot);
}

static size_t receives_wanted(void) {
  return size_min(POSTED_RECEIVES, fabric.info->rx_attr->size);
}

static ecclResult_t post_receives(struct error *error) {
  for (; partners.posted < receives_wanted(); partners.posted++) {
    struct slot *slot = take_slot(finish_receive);
    if (!slot)
      return error_no_memory(error);
    void *descriptor = NULL;
    TRY(region_describe(slot->buffer.region, PORT_MAIN, &descriptor, error));
    ssize_t status = fi_recv(fabric.ports[PORT_MAIN].endpoint, slot->buffer.data, message_bytes(),
                             descriptor, FI_ADDR_UNSPEC, &slot->transfer.context);
    if (status) {
      free_slot(slot);
      return status == -FI_EAGAIN ? ecclSuccess : libfabric_check(status, "post a receive", error);
    }
  }
  return ecclSuccess;
}

/* ---- Meeting and parting ---- */

static void free_partner(struct partner *partner) {
  for (struct slot *slot; (slot = LIST_FIRST(&partner->early, struct slot, buffer.link));)
    free_slot(slot);
  if (partner->filling)
    receive_buffer_free(partner->filling);
  list_remove(&partner->among_delayed);
  partner->connection->users--;
  partners.table[partner->issued.index] = NULL;
  free(partner);
}

static bool is_forgotten(const struct partner *partner) {
  return is_gone(partner) && partner->connection->users == 1 && !partner->unfinished;
}

/* A free place in the table; its length if memory ran out. */
static uint32_t find_vacancy(void) {
  for (uint32_t index = 0; index < partners.count; index++)
    if (!partners.table[index])
      return index;
  struct partner **table = realloc(partners.table, (partners.count + 1) * sizeof(struct partner *));
  if (!table)
    return partners.count;
  partners.table = table;
  table[partners.count] = NULL;
  return partners.count++;
}

struct partner *partner_on(struct connection *connection) {
  for (uint32_t index = 0; index < partners.count; index++)
    if (partners.table[index] && partners.table[index]->connection == connection)
      return partners.table[index];
  struct error error;
  (void)error_no_memory(&error);
  uint32_t index = find_vacancy();
  struct partner *partner = index < partners.count ? calloc(1, sizeof *partner) : NULL;
  if (!partner || random_fill(&partner->issued.secret, sizeof(struct secret), &error)) {
    free(partner);
    connection_fail(connection, &error);
    return NULL;
  }
  partner->connection = connection;
  connection->users++;
  partner->issued.index = index;
  list_init(&partner->waiting);
  list_init(&partner->among_delayed);
  list_init(&partner->early);
  partners.table[index] = partner;

  struct hello_card peer_info = {.ticket = partner->issued};
  memcpy(peer_info.name, fabric.name, sizeof peer_info.name);
  connection_send(connection,
                  &(struct packet){.kind = PACKET_OFI_ADDRESS, .bytes = sizeof peer_info},
                  &peer_info);
  return partner;
}

void partner_greeted(struct connection *connection, const struct receive_buffer *hello) {
  struct hello_card peer_info;
  struct partner *partner = partner_on(connection);
  if (!partner || partner->has_greeted || hello->packet.bytes != sizeof peer_info) {
    connection_close(connection, PEER_LOST);
    return;
  }
  memcpy(&peer_info, hello->payload, sizeof peer_info);
  partner->held = peer_info.ticket;
  /* Some providers' addresses are text. */
  memcpy(partner->name, peer_info.name, sizeof peer_info.name - 1);
  partner->has_greeted = fabric.has_news = true;
}

ecclResult_t partner_address(struct partner *partner, enum port_kind port, fi_addr_t *address,
                             struct error *error) {
  if (partner->resolved_in[port] != fabric.ports[port].generation)
    TRY(port_resolve(&fabric.ports[port], partner->name, &partner->addresses[port], error));
  partner->resolved_in[port] = fabric.ports[port].generation;
  *address = partner->addresses[port];
  return ecclSuccess;
}

/* ---- All partners ---- */

ecclResult_t partners_open(struct error *error) {
  memset(&partners, 0, sizeof partners);
  list_init(&partners.delayed);
  pool_init(&partners.slots, sizeof(struct slot), MESSAGE_BYTES, FI_SEND | FI_RECV);
  return post_receives(error);
}

void partners_close(void) {
  for (uint32_t index = 0; index < partners.count; index++)
    if (partners.table[index])
      free_partner(partners.table[index]);
  free(partners.table);
  pool_free(&partners.slots);
}

bool partners_retry(void) {
  if (!fabric.is_halted && post_receives(&fabric.failure))
    fabric.is_halted = true;
  LIST_FOR_EACH(struct partner, partner, &partners.delayed, among_delayed) {
    if (flush(partner)) {
      list_remove(&partner->among_delayed);
      fabric.has_news = true;
    }
  }
  return !list_empty(&partners.delayed) || partners.posted < receives_wanted();
}

void partners_tidy(void) {
  for (uint32_t index = 0; index < partners.count; index++) {
    struct partner *partner = partners.table[index];
    if (partner && fabric.failure.result && !is_gone(partner))
      connection_fail(partner->connection, &fabric.failure);
    else if (partner && is_forgotten(partner))
      free_partner(partner);
  }
}
