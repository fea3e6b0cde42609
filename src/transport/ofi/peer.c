#include "transport/ofi/peer.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* Providers send a message of this size without a rendezvous of their own. */
#define MESSAGE_BYTES (16 * KIB)
#define POSTED_RECEIVES 64
#define MAX_UNFINISHED 64
/* How far a message may be ahead of its turn. It is far more than a provider's queues hold. */
#define MAX_REORDERING (1 << 16)

struct hello_payload {
  struct cookie cookie;
  char name[FABRIC_NAME_BYTES];
};

struct message {
  struct pool_buffer buffer;
  struct fabric_op op;
  size_t bytes;
  struct ofi_peer *peer; /* of a message on its way out */
  struct pending_send pending_send;
};

static struct {
  struct ofi_peer **table;
  uint32_t count;
  size_t capacity;
  struct list delayed; /* peers that have waiting messages */
  struct buffer_pool messages;
  size_t posted; /* receives */
} peers;

static struct message *take_message(void (*done)(struct fabric_op *, int, size_t)) {
  struct message *message = (struct message *)buffer_pool_get(&peers.messages);
  if (message) {
    message->op.done = done;
    list_init(&message->pending_send.link);
  }
  return message;
}

static void free_message(struct message *message) {
  list_remove(&message->pending_send.link);
  list_remove(&message->buffer.link);
  buffer_pool_put(&peers.messages, &message->buffer);
}

static struct message_header *header_of(const struct message *message) {
  return (void *)message->buffer.data;
}

static size_t message_bytes(void) {
  return size_min(MESSAGE_BYTES, fabric.info->ep_attr->max_msg_size);
}

static bool is_closed(const struct ofi_peer *peer) {
  return peer->connection->state == CONNECTION_CLOSED;
}

static void break_for_memory(struct connection *connection) {
  struct error error;
  (void)error_no_memory(&error);
  connection_fail(connection, &error);
}

/* ---- Sending ---- */

/* Handles a failed send. The connection is read first, because it may say that the peer has left in
 * good order. */
static void disconnect(struct ofi_peer *peer, ssize_t status) {
  while (connection_receive(peer->connection)) {
  }
  if (!is_closed(peer))
    LOG(LOG_WARN, "libfabric cannot send to a peer (%s)", libfabric.strerror((int)-status));
  connection_close(peer->connection, PEER_LOST);
}

static void finish_send(struct fabric_op *op, int status, size_t bytes) {
  (void)bytes;
  struct message *message = CONTAINER_OF(op, struct message, op);
  struct ofi_peer *peer = message->peer;
  peer->unfinished--;
  free_message(message);
  if (status)
    disconnect(peer, status);
}

/* Returns false if the message must wait. */
static bool post_send(struct ofi_peer *peer, struct message *message) {
  struct error error;
  void *descriptor = NULL;
  fi_addr_t address = 0;
  if (!is_closed(peer) && (!peer->has_hello || fabric.is_halted))
    return false;
  if (!is_closed(peer) && (ofi_peer_address(peer, ENDPOINT_MAIN, &address, &error) ||
                           mr_descriptor(message->buffer.mr, ENDPOINT_MAIN, &descriptor, &error)))
    connection_fail(peer->connection, &error);
  header_of(message)->cookie = peer->remote_cookie;
  ssize_t status = is_closed(peer)
                       ? -FI_ENOTCONN
                       : fi_send(fabric.endpoints[ENDPOINT_MAIN].ep, message->buffer.data,
                                 message->bytes, descriptor, address, &message->op.context);
  if (status == -FI_EAGAIN)
    return false;
  list_remove(&message->buffer.link);
  if (status)
    finish_send(&message->op, (int)status, 0);
  return true;
}

/* Returns true if no message waits any more. */
static bool flush(struct ofi_peer *peer) {
  for (struct message *message;
       (message = LIST_FIRST(&peer->waiting, struct message, buffer.link));)
    if (!post_send(peer, message))
      return false;
  return true;
}

bool ofi_peer_can_send(const struct ofi_peer *peer) {
  return peer->has_hello && !is_closed(peer) && list_empty(&peer->waiting) &&
         peer->unfinished < MAX_UNFINISHED;
}

void ofi_peer_send(struct ofi_peer *peer, const struct packet *packet, const void *payload,
                   struct list *before, uint64_t number) {
  size_t done = 0;
  do {
    struct message *message = take_message(finish_send);
    if (!message) {
      break_for_memory(peer->connection);
      return;
    }
    size_t bytes = size_min(packet->bytes - done, message_bytes() - sizeof(struct message_header));
    *header_of(message) = (struct message_header){.sequence = peer->sent++, .packet = *packet};
    if (bytes)
      memcpy(header_of(message) + 1, (const char *)payload + done, bytes);
    done += bytes;
    message->bytes = sizeof(struct message_header) + bytes;
    message->peer = peer;
    message->pending_send.number = number;
    if (before)
      list_append(before, &message->pending_send.link);
    list_append(&peer->waiting, &message->buffer.link);
    peer->unfinished++;
  } while (done < packet->bytes);
  if (!flush(peer) && list_empty(&peer->delayed_link)) {
    list_append(&peers.delayed, &peer->delayed_link);
    process_loop_interrupt();
  }
}

/* ---- Receiving ---- */

static bool is_channel_packet(const struct packet *packet) {
  return packet->channel_kind < CHANNEL_KINDS && packet->bytes <= OFI_EAGER_MAX_BYTES &&
         (packet->kind == PACKET_FRAME || packet->kind == PACKET_CREDIT ||
          packet->kind == PACKET_RTS || packet->kind == PACKET_FIN ||
          packet->kind == PACKET_FIN_ACK);
}

/* Returns false if the message is malformed. */
static bool unpack(struct ofi_peer *peer, const struct message *message) {
  const struct message_header *header = header_of(message);
  if (!is_channel_packet(&header->packet))
    return false;
  if (!peer->filling && !(peer->filling = receive_buffer_create(&header->packet))) {
    break_for_memory(peer->connection);
    return false;
  }
  struct receive_buffer *buffer = peer->filling;
  size_t bytes = message->bytes - sizeof *header;
  if (bytes > buffer->packet.bytes - buffer->received)
    return false;
  memcpy(buffer->payload + buffer->received, header + 1, bytes);
  buffer->received += bytes;
  if (receive_buffer_is_complete(buffer)) {
    peer->filling = NULL;
    peer->connection->owner->arrived(peer->connection, buffer);
  }
  return true;
}

static uint32_t sequence_offset(const struct ofi_peer *peer, const struct message *message) {
  return header_of(message)->sequence - peer->received;
}

/* Completions come in any order, so messages are sorted by sequence number. A malformed message
 * does not advance that number, so nothing after it is ever delivered. */
static void take_in_order(struct ofi_peer *peer, struct message *message) {
  struct list *successor = &peer->out_of_order;
  while (successor->previous != &peer->out_of_order &&
         sequence_offset(peer, CONTAINER_OF(successor->previous, struct message, buffer.link)) >
             sequence_offset(peer, message))
    successor = successor->previous;
  list_append(successor, &message->buffer.link);
  bool is_valid = sequence_offset(peer, message) < MAX_REORDERING;
  if (!is_valid)
    free_message(message);
  while (is_valid && (message = LIST_FIRST(&peer->out_of_order, struct message, buffer.link)) &&
         sequence_offset(peer, message) == 0) {
    is_valid = unpack(peer, message);
    peer->received += is_valid;
    free_message(message);
  }
  if (!is_valid)
    connection_close(peer->connection, PEER_LOST);
}

static struct ofi_peer *sender_of(const struct message *message) {
  const struct cookie *cookie = &header_of(message)->cookie;
  if (message->bytes < sizeof(struct message_header) || message->bytes > message_bytes() ||
      cookie->index >= peers.count)
    return NULL;
  struct ofi_peer *peer = peers.table[cookie->index];
  return peer && secret_equal(&cookie->secret, &peer->local_cookie.secret) ? peer : NULL;
}

/* A failed receive does not say who sent the message. If a peer sent it, that peer's send has
 * failed too, and the peer reports it. */
static void finish_receive(struct fabric_op *op, int status, size_t bytes) {
  struct message *message = CONTAINER_OF(op, struct message, op);
  peers.posted--;
  message->bytes = bytes;
  struct ofi_peer *peer = status ? NULL : sender_of(message);
  if (peer)
    take_in_order(peer, message);
  else
    free_message(message);
}

static size_t receives_wanted(void) {
  return size_min(POSTED_RECEIVES, fabric.info->rx_attr->size);
}

static ecclResult_t post_receives(struct error *error) {
  for (; peers.posted < receives_wanted(); peers.posted++) {
    struct message *message = take_message(finish_receive);
    if (!message)
      return error_no_memory(error);
    void *descriptor = NULL;
    TRY(mr_descriptor(message->buffer.mr, ENDPOINT_MAIN, &descriptor, error));
    ssize_t status = fi_recv(fabric.endpoints[ENDPOINT_MAIN].ep, message->buffer.data,
                             message_bytes(), descriptor, FI_ADDR_UNSPEC, &message->op.context);
    if (status) {
      free_message(message);
      return status == -FI_EAGAIN ? ecclSuccess : libfabric_check(status, "post a receive", error);
    }
  }
  return ecclSuccess;
}

/* ---- Creating and freeing peers ---- */

static void free_peer(struct ofi_peer *peer) {
  for (struct message *message;
       (message = LIST_FIRST(&peer->out_of_order, struct message, buffer.link));)
    free_message(message);
  if (peer->filling)
    receive_buffer_free(peer->filling);
  list_remove(&peer->delayed_link);
  peer->connection->users--;
  peers.table[peer->local_cookie.index] = NULL;
  free(peer);
}

static bool is_unused(const struct ofi_peer *peer) {
  return is_closed(peer) && peer->connection->users == 1 && !peer->unfinished;
}

/* Returns a free index in the table, or the table's length if memory ran out. */
static uint32_t find_free_index(void) {
  for (uint32_t index = 0; index < peers.count; index++)
    if (!peers.table[index])
      return index;
  if (!ARRAY_RESERVE(peers.table, peers.capacity, (size_t)peers.count + 1))
    return peers.count;
  peers.table[peers.count] = NULL;
  return peers.count++;
}

struct ofi_peer *ofi_peer_get(struct connection *connection) {
  for (uint32_t index = 0; index < peers.count; index++)
    if (peers.table[index] && peers.table[index]->connection == connection)
      return peers.table[index];
  struct error error;
  (void)error_no_memory(&error);
  uint32_t index = find_free_index();
  struct ofi_peer *peer = index < peers.count ? calloc(1, sizeof *peer) : NULL;
  if (!peer || random_fill(&peer->local_cookie.secret, sizeof(struct secret), &error)) {
    free(peer);
    connection_fail(connection, &error);
    return NULL;
  }
  peer->connection = connection;
  connection->users++;
  peer->local_cookie.index = index;
  list_init(&peer->waiting);
  list_init(&peer->delayed_link);
  list_init(&peer->out_of_order);
  peers.table[index] = peer;

  struct hello_payload hello = {.cookie = peer->local_cookie};
  memcpy(hello.name, fabric.name, sizeof hello.name);
  connection_send(connection, &(struct packet){.kind = PACKET_OFI_ADDRESS, .bytes = sizeof hello},
                  &hello);
  return peer;
}

void ofi_peer_receive_hello(struct connection *connection, const struct receive_buffer *buffer) {
  struct hello_payload hello;
  struct ofi_peer *peer = ofi_peer_get(connection);
  if (!peer || peer->has_hello || buffer->packet.bytes != sizeof hello) {
    connection_close(connection, PEER_LOST);
    return;
  }
  memcpy(&hello, buffer->payload, sizeof hello);
  peer->remote_cookie = hello.cookie;
  /* Some providers' addresses are text, so the last byte stays zero. */
  memcpy(peer->name, hello.name, sizeof hello.name - 1);
  peer->has_hello = fabric.has_progressed = true;
}

ecclResult_t ofi_peer_address(struct ofi_peer *peer, enum endpoint_kind kind, fi_addr_t *address,
                              struct error *error) {
  if (peer->address_generations[kind] != fabric.endpoints[kind].generation)
    TRY(endpoint_resolve(&fabric.endpoints[kind], peer->name, &peer->addresses[kind], error));
  peer->address_generations[kind] = fabric.endpoints[kind].generation;
  *address = peer->addresses[kind];
  return ecclSuccess;
}

/* ---- All peers ---- */

ecclResult_t ofi_peers_open(struct error *error) {
  memset(&peers, 0, sizeof peers);
  list_init(&peers.delayed);
  buffer_pool_init(&peers.messages, sizeof(struct message), MESSAGE_BYTES, FI_SEND | FI_RECV);
  return post_receives(error);
}

void ofi_peers_close(void) {
  for (uint32_t index = 0; index < peers.count; index++)
    if (peers.table[index])
      free_peer(peers.table[index]);
  free(peers.table);
  buffer_pool_free(&peers.messages);
}

bool ofi_peers_retry(void) {
  if (!fabric.is_halted && post_receives(&fabric.failure))
    fabric.is_halted = true;
  LIST_FOR_EACH(struct ofi_peer, peer, &peers.delayed, delayed_link) {
    if (flush(peer)) {
      list_remove(&peer->delayed_link);
      fabric.has_progressed = true;
    }
  }
  return !list_empty(&peers.delayed) || peers.posted < receives_wanted();
}

void ofi_peers_clean_up(void) {
  for (uint32_t index = 0; index < peers.count; index++) {
    struct ofi_peer *peer = peers.table[index];
    if (peer && fabric.failure.result && !is_closed(peer))
      connection_fail(peer->connection, &fabric.failure);
    else if (peer && is_unused(peer))
      free_peer(peer);
  }
}
