#include "transport/tcp/tcp.h"

#include "base/lock.h"
#include "net/process.h"
#include "reduce/type.h"
#include "transport/credits.h"
#include "transport/tcp/coder.h"

#include <errno.h>

struct tcp_channel {
  struct channel channel;
  struct credits credits;
  struct receive_buffer *decoded; /* the first frame, if that is coded and has been viewed */
};

static struct tcp_channel *tcp_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct tcp_channel, channel);
}

static bool tcp_reaches(const struct peer_info *a, const struct peer_info *b) {
  (void)a;
  (void)b;
  return true;
}

/* Has the driving thread serve the connection after this turn, and returns false. */
static bool wait_for_socket(const struct channel *channel) {
  connection_want(channel->connection);
  return false;
}

/* ---- Sending ---- */

static enum coding coding_for(const struct channel *channel, const struct outgoing_frame *send) {
  const struct connection *connection = channel->connection;
  if (send->allows_loss)
    return CODING_QUANTIZED;
  const struct peer_table *table = channel->table;
  bool has_floats = type_float_size((ecclDataType_t)send->type) ||
                    (send->type == ecclUint8 && table->bytes_may_be_floats);
  bool should_compress = frame_is_long(send->frame.bytes) && has_floats && table->compresses &&
                         connection->both_have_zstd && process_link_is_slow(connection);
  return should_compress ? CODING_PLANES : CODING_NONE;
}

/* Returns false after a failure of the communicator. */
static bool begin_send(struct channel *channel, struct outgoing_frame *send) {
  struct connection *connection = channel->connection;
  struct packet packet = channel_frame_packet(channel, &send->frame);
  enum coding coding = packet.bytes ? coding_for(channel, send) : CODING_NONE;
  struct coder *coder = coding ? coder_acquire() : NULL;
  if (coding && !coder) {
    channel_break(channel, "cannot code a frame for");
    return false;
  }
  const void *payload = coder ? coder_encode(coder, coding, send, &packet) : send->payload;
  credits_spend(&tcp_of(channel)->credits, packet.bytes);
  send->state.end =
      (packet.bytes ? connection_write : connection_send)(connection, &packet, payload);
  coder_release(coder);
  process_note_frame(connection);
  return true;
}

static bool tcp_send(struct channel *channel, struct outgoing_frame *send) {
  if (!send->state.has_begun &&
      (channel->connection->state != CONNECTION_OPEN ||
       !credits_can_send(&tcp_of(channel)->credits, channel, send->frame.bytes) ||
       !begin_send(channel, send)))
    return wait_for_socket(channel);
  send->state.has_begun = !connection_has_sent(channel->connection, send->state.end);
  return !send->state.has_begun || wait_for_socket(channel);
}

/* ---- Receiving ---- */

static bool tcp_peek(struct channel *channel, struct frame *frame) {
  const struct receive_buffer *first = tcp_of(channel)->credits.first;
  if (!first)
    return wait_for_socket(channel);
  const struct packet *packet = &first->packet;
  *frame = (struct frame){packet->header, packet->coding ? packet->decoded_bytes : packet->bytes};
  return true;
}

/* Decodes the first frame, which is complete. Returns false after a failure of the communicator. */
static bool decode(struct channel *channel, void *to) {
  const struct receive_buffer *buffer = tcp_of(channel)->credits.first;
  struct coder *coder = to ? coder_acquire() : NULL;
  bool is_decoded = coder && coder_decode(coder, &buffer->packet, buffer->payload, to);
  if (!is_decoded && errno == EBADMSG)
    channel_reject(channel);
  else if (!is_decoded)
    channel_break(channel, "cannot decode a frame from");
  coder_release(coder);
  return is_decoded;
}

static void drop_decoded(struct tcp_channel *tcp) {
  if (tcp->decoded)
    receive_buffer_free(tcp->decoded);
  tcp->decoded = NULL;
}

static const void *tcp_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  (void)reply;
  struct tcp_channel *tcp = tcp_of(channel);
  const struct receive_buffer *buffer = tcp->credits.first;
  if (!receive_buffer_is_complete(buffer)) {
    wait_for_socket(channel);
    return NULL;
  }
  if (!buffer->packet.coding)
    return buffer->payload;
  if (!tcp->decoded) {
    tcp->decoded = receive_buffer_create(
        &(struct packet){.kind = PACKET_FRAME, .bytes = buffer->packet.decoded_bytes});
    if (!decode(channel, tcp->decoded ? tcp->decoded->payload : NULL))
      drop_decoded(tcp);
  }
  return tcp->decoded ? tcp->decoded->payload : NULL;
}

/* The part of the payload that has not arrived yet is read from the socket straight into `to`. The
 * kernel or OpenSSL writes it, so the stores cannot be non-temporal. */
static bool tcp_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  (void)is_nontemporal;
  (void)next;
  struct receive_buffer *buffer = tcp_of(channel)->credits.first;
  bool is_complete = receive_buffer_is_complete(buffer);
  if (buffer->packet.coding)
    return is_complete ? decode(channel, to) : wait_for_socket(channel);
  size_t start = buffer->placed;
  buffer->placed = buffer->received;
  if (is_complete) {
    library_copy((char *)to + start, buffer->payload + start, buffer->placed - start);
    return true;
  }
  memcpy((char *)to + start, buffer->payload + start, buffer->placed - start);
  buffer->destination = to;
  return wait_for_socket(channel);
}

static void tcp_reclaim(struct channel *channel, uint64_t id) {
  (void)id;
  struct tcp_channel *tcp = tcp_of(channel);
  if (tcp->credits.first)
    connection_withdraw_destination(channel->connection, tcp->credits.first);
  drop_decoded(tcp);
}

static bool tcp_consume(struct channel *channel) {
  struct credits *credits = &tcp_of(channel)->credits;
  struct packet credit;
  tcp_reclaim(channel, ZERO_COPY_ALL);
  if (credits_consume(credits, channel, credits->first->packet.bytes, &credit))
    connection_send(channel->connection, &credit, NULL);
  return true;
}

static bool tcp_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  return (!buffer->packet.coding || buffer->packet.decoded_bytes <= FRAME_MAX_BYTES) &&
         credits_receive_packet(&tcp_of(channel)->credits, channel, buffer);
}

static void tcp_close(struct channel *channel) {
  tcp_reclaim(channel, ZERO_COPY_ALL);
  credits_close(&tcp_of(channel)->credits);
}

const struct transport tcp_transport = {
    .name = "tcp",
    .connection_kind = CONNECTION_TCP,
    .channel_size = sizeof(struct tcp_channel),
    .link =
        {
            .frame_bytes = FRAME_MAX_BYTES,
            .max_window_bytes = 4 * MIB,
            .all_peers_bytes = 4 * MIB,
            /* The kernel moves packets of a little under 64 KiB. A chunk and its header should fit
               in two of them. */
            .chunk_bytes = 127 * KIB,
            .oversubscribed_chunk_bytes = 127 * KIB,
            /* Round figures for a link of about 13 Gbit/s each way. */
            .hop = 10,
            .frame = 5,
            .byte = 0.0003,
            .congestion = 0.05,
            /* Enough for two frames on each flow of a connection. */
            .lookahead_bytes = 2 * MAX_FLOWS * FRAME_MAX_BYTES,
            .max_lookahead_bytes = 16 * MIB,
            .codes_floats = true,
            .is_shared_by_host = true,
        },
    .is_network = true,
    .reaches = tcp_reaches,
    .send = tcp_send,
    .peek = tcp_peek,
    .recv_view = tcp_recv_view,
    .recv = tcp_recv,
    .consume = tcp_consume,
    .reclaim = tcp_reclaim,
    .receive_packet = tcp_receive_packet,
    .close = tcp_close,
};
