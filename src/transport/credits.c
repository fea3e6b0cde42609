#include "transport/credits.h"

void credits_hold(struct credits *credits, struct delivery *delivery, size_t bytes) {
  credits->held += bytes + FRAME_OVERHEAD;
  *(credits->first ? &credits->last->next : &credits->first) = delivery;
  credits->last = delivery;
}

bool credits_take(struct credits *credits, const struct channel *channel,
                  struct delivery *delivery) {
  const struct packet *packet = &delivery->packet;
  if (packet->kind == PACKET_FRAME && credits_allow(credits, channel, packet->bytes)) {
    credits_hold(credits, delivery, packet->bytes);
    return true;
  }
  if (packet->kind != PACKET_CREDIT || packet->label.words[0] > credits->in_flight)
    return false;
  credits->in_flight -= packet->label.words[0];
  delivery_free(delivery);
  return true;
}

static void drop_first(struct credits *credits) {
  struct delivery *delivery = credits->first;
  credits->first = delivery->next;
  delivery_free(delivery);
}

bool credits_release(struct credits *credits, const struct channel *channel, size_t bytes,
                     struct packet *credit) {
  drop_first(credits);
  credits->owed += bytes + FRAME_OVERHEAD;
  if (credits->owed < CREDIT_BATCH)
    return false;
  *credit = channel_packet(channel, PACKET_CREDIT);
  credit->label.words[0] = credits->owed;
  credits->held -= credits->owed;
  credits->owed = 0;
  return true;
}

void credits_close(struct credits *credits) {
  while (credits->first)
    drop_first(credits);
}
