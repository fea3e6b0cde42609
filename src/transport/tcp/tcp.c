/* Frames as packets on the link itself. */
#include "base/lock.h"
#include "transport/credits.h"

struct tcp_channel {
  struct channel channel;
  struct credits credits;
};

static struct tcp_channel *tcp_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct tcp_channel, channel);
}

static bool tcp_reaches(const struct card *a, const struct card *b) {
  (void)a;
  (void)b;
  return true;
}

static bool try_send(struct channel *channel, struct parcel *parcel) {
  struct tcp_channel *tcp = tcp_of(channel);
  if (!parcel->mark) {
    if (!credits_suffice(&tcp->credits, channel, parcel->frame.bytes) ||
        !link_is_clear(channel->link))
      return false;
    struct packet packet = channel_packet(channel, PACKET_FRAME);
    packet.label = parcel->frame.label;
    packet.bytes = parcel->frame.bytes;
    credits_spend(&tcp->credits, packet.bytes);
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
  while (!tcp->credits.first)
    if (!link_receive(channel->link, NULL))
      return false;
  *frame = (struct frame){tcp->credits.first->packet.label, tcp->credits.first->packet.bytes};
  return true;
}

static const void *tcp_borrow(struct channel *channel) {
  struct delivery *delivery = tcp_of(channel)->credits.first;
  while (!delivery_is_whole(delivery))
    if (!link_receive(channel->link, NULL))
      return NULL;
  return delivery->payload;
}

/* What has not arrived yet goes from the socket straight to its place. */
static bool tcp_copy_out(struct channel *channel, void *to) {
  struct delivery *delivery = tcp_of(channel)->credits.first;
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

static bool tcp_release(struct channel *channel) {
  struct credits *credits = &tcp_of(channel)->credits;
  struct packet credit;
  if (credits_release(credits, channel, credits->first->packet.bytes, &credit))
    link_post(channel->link, &credit, NULL);
  return true;
}

static void tcp_deliver(struct channel *channel, struct delivery *delivery) {
  if (!credits_take(&tcp_of(channel)->credits, channel, delivery)) {
    channel_reject(channel);
    delivery_free(delivery);
  }
}

static void tcp_close(struct channel *channel) {
  credits_close(&tcp_of(channel)->credits);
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
