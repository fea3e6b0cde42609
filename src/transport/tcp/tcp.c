#include "transport/tcp/tcp.h"

#include "base/lock.h"
#include "transport/credits.h"

struct tcp_channel {
  struct channel channel;
  struct credits credits;
};

static struct tcp_channel *tcp_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct tcp_channel, channel);
}

static bool tcp_reaches(const struct peer_info *a, const struct peer_info *b) {
  (void)a;
  (void)b;
  return true;
}

static bool try_send(struct channel *channel, struct outgoing_frame *send) {
  struct tcp_channel *tcp = tcp_of(channel);
  if (!send->state.has_begun) {
    if (!credits_can_send(&tcp->credits, channel, send->frame.bytes) ||
        !connection_flush(channel->connection))
      return false;
    struct packet packet = channel_frame_packet(channel, &send->frame);
    credits_spend(&tcp->credits, packet.bytes);
    send->state.end = connection_send(channel->connection, &packet, send->payload);
  }
  send->state.has_begun = !connection_has_sent(channel->connection, send->state.end);
  return !send->state.has_begun;
}

/* A send that cannot go on reads the connection. That brings credits back, and unblocks a peer that
 * is itself stuck in a send. */
static bool tcp_send(struct channel *channel, struct outgoing_frame *send) {
  while (!try_send(channel, send))
    if (!connection_receive(channel->connection, NULL))
      return false;
  return true;
}

static bool tcp_peek(struct channel *channel, struct frame *frame) {
  struct tcp_channel *tcp = tcp_of(channel);
  while (!tcp->credits.first)
    if (!connection_receive(channel->connection, NULL))
      return false;
  *frame = (struct frame){tcp->credits.first->packet.header, tcp->credits.first->packet.bytes};
  return true;
}

static const void *tcp_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  (void)reply;
  struct receive_buffer *buffer = tcp_of(channel)->credits.first;
  while (!receive_buffer_is_complete(buffer))
    if (!connection_receive(channel->connection, NULL))
      return NULL;
  return buffer->payload;
}

/* The part of the payload that has not arrived yet is read from the socket straight into `to`. The
 * kernel writes it, so the stores cannot be non-temporal. */
static bool tcp_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  (void)is_nontemporal;
  (void)next;
  struct receive_buffer *buffer = tcp_of(channel)->credits.first;
  while (buffer->placed < buffer->packet.bytes) {
    size_t start = buffer->placed;
    buffer->placed = buffer->received;
    /* A call that may still return false must keep the lock; see transport/transport.h. */
    if (start < buffer->placed && receive_buffer_is_complete(buffer))
      library_copy((char *)to + start, buffer->payload + start, buffer->placed - start);
    else if (start < buffer->placed)
      memcpy((char *)to + start, buffer->payload + start, buffer->placed - start);
    else if (!connection_receive(channel->connection, to))
      return false;
  }
  return true;
}

static bool tcp_consume(struct channel *channel) {
  struct credits *credits = &tcp_of(channel)->credits;
  struct packet credit;
  if (credits_consume(credits, channel, credits->first->packet.bytes, &credit))
    connection_send(channel->connection, &credit, NULL);
  return true;
}

static bool tcp_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  return credits_receive_packet(&tcp_of(channel)->credits, channel, buffer);
}

static void tcp_close(struct channel *channel) {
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
            /* The kernel moves packets of a little under 64 KiB. A chunk and its header should fit
               in two of them. */
            .chunk_bytes = 127 * KIB,
            .oversubscribed_chunk_bytes = 127 * KIB,
            /* Round figures for a link of about 13 Gbit/s each way. */
            .hop = 10,
            .frame = 5,
            .byte = 0.0003,
            .congestion = 0.05,
            .is_shared_by_host = true,
        },
    .is_network = true,
    .reaches = tcp_reaches,
    .send = tcp_send,
    .peek = tcp_peek,
    .recv_view = tcp_recv_view,
    .recv = tcp_recv,
    .consume = tcp_consume,
    .receive_packet = tcp_receive_packet,
    .close = tcp_close,
};
