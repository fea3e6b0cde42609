/* Frames as packets on the link itself. The link is always read, so that one channel's frames never
 * block another's; credits bound how many of them a late reader has to hold. */
#include "base/lock.h"
#include "transport/mailbox.h"

#define CREDIT_BATCH (512 * KIB)

struct tcp_channel {
  struct channel channel;
  size_t in_flight; /* sent, and not yet credited */
  size_t held;      /* received, and not yet credited */
  size_t owed;      /* ... of which released */
  struct delivery *first, *last;
};

static struct tcp_channel *tcp_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct tcp_channel, channel);
}

/* The promised window, the credits that the peer may be saving up, and as much again for the time
 * that they travel. */
static size_t window_of(const struct channel *channel) {
  return transport_window(channel->lane == LANE_COLLECTIVE ? channel->mailbox->size : 2) +
         2 * CREDIT_BATCH;
}

static size_t cost_of(size_t bytes) {
  return bytes + FRAME_OVERHEAD;
}

static bool tcp_reaches(const struct card *a, const struct card *b) {
  (void)a;
  (void)b;
  return true;
}

static bool try_send(struct channel *channel, struct parcel *parcel) {
  struct tcp_channel *tcp = tcp_of(channel);
  if (!parcel->mark) {
    size_t cost = cost_of(parcel->frame.bytes);
    if (tcp->in_flight + cost > window_of(channel) || !link_is_clear(channel->link))
      return false;
    struct packet packet = channel_packet(channel, PACKET_FRAME);
    packet.label = parcel->frame.label;
    packet.bytes = parcel->frame.bytes;
    tcp->in_flight += cost;
    parcel->mark = link_post(channel->link, &packet, parcel->payload);
  }
  if (!link_passed(channel->link, parcel->mark))
    return false;
  parcel->mark = 0;
  return true;
}

/* Reading brings credits, and relieves a peer that is itself stuck sending. */
static bool tcp_send(struct channel *channel, struct parcel *parcel) {
  while (!try_send(channel, parcel))
    if (!link_receive(channel->link, NULL))
      return false;
  return true;
}

static bool tcp_peek(struct channel *channel, struct frame *frame) {
  struct tcp_channel *tcp = tcp_of(channel);
  while (!tcp->first)
    if (!link_receive(channel->link, NULL))
      return false;
  *frame = (struct frame){tcp->first->packet.label, tcp->first->packet.bytes};
  return true;
}

static const void *tcp_borrow(struct channel *channel) {
  struct delivery *delivery = tcp_of(channel)->first;
  while (!delivery_is_whole(delivery))
    if (!link_receive(channel->link, NULL))
      return NULL;
  return delivery->payload;
}

/* What has not arrived yet goes from the socket straight to its place. */
static bool tcp_copy_out(struct channel *channel, void *to) {
  struct delivery *delivery = tcp_of(channel)->first;
  while (delivery->placed < delivery->packet.bytes) {
    size_t start = delivery->placed;
    delivery->placed = delivery->received;
    if (start < delivery->placed)
      library_copy((char *)to + start, delivery->payload + start, delivery->placed - start);
    else if (!link_receive(channel->link, to))
      return false;
  }
  return true;
}

static size_t drop_first(struct tcp_channel *tcp) {
  struct delivery *delivery = tcp->first;
  size_t cost = cost_of(delivery->packet.bytes);
  tcp->first = delivery->next;
  delivery_free(delivery);
  return cost;
}

static bool tcp_release(struct channel *channel) {
  struct tcp_channel *tcp = tcp_of(channel);
  tcp->owed += drop_first(tcp);
  if (tcp->owed < CREDIT_BATCH)
    return true;
  struct packet credit = channel_packet(channel, PACKET_CREDIT);
  credit.label.words[0] = tcp->owed;
  tcp->held -= tcp->owed;
  tcp->owed = 0;
  link_post(channel->link, &credit, NULL);
  return true;
}

static void tcp_deliver(struct channel *channel, struct delivery *delivery) {
  struct tcp_channel *tcp = tcp_of(channel);
  const struct packet *packet = &delivery->packet;
  if (packet->kind == PACKET_FRAME && tcp->held + cost_of(packet->bytes) <= window_of(channel)) {
    tcp->held += cost_of(packet->bytes);
    *(tcp->first ? &tcp->last->next : &tcp->first) = delivery;
    tcp->last = delivery;
    return;
  }
  if (packet->kind == PACKET_CREDIT && packet->label.words[0] <= tcp->in_flight)
    tcp->in_flight -= packet->label.words[0];
  else
    channel_reject(channel);
  delivery_free(delivery);
}

static void tcp_close(struct channel *channel) {
  struct tcp_channel *tcp = tcp_of(channel);
  while (tcp->first)
    drop_first(tcp);
}

const struct transport tcp_transport = {
    .name = "tcp",
    .is_network = true,
    .link_kind = LINK_TCP,
    .channel_size = sizeof(struct tcp_channel),
    .reaches = tcp_reaches,
    .send = tcp_send,
    .peek = tcp_peek,
    .borrow = tcp_borrow,
    .copy_out = tcp_copy_out,
    .release = tcp_release,
    .deliver = tcp_deliver,
    .close = tcp_close,
};
