#include "transport/credits.h"

#include <assert.h>

void credits_enqueue(struct credits *credits, struct receive_buffer *buffer, size_t bytes) {
  credits->held += bytes + FRAME_OVERHEAD;
  *(credits->first ? &credits->last->next : &credits->first) = buffer;
  credits->last = buffer;
}

bool credits_receive_packet(struct credits *credits, const struct channel *channel,
                            struct receive_buffer *buffer) {
  const struct packet *packet = &buffer->packet;
  if (packet->kind == PACKET_FRAME && credits_can_receive(credits, channel, packet->bytes)) {
    credits_enqueue(credits, buffer, packet->bytes);
    return true;
  }
  if (packet->kind != PACKET_CREDIT || packet->header.words[0] > credits->in_flight)
    return false;
  credits->in_flight -= packet->header.words[0];
  receive_buffer_free(buffer);
  return true;
}

static void drop_first(struct credits *credits) {
  struct receive_buffer *buffer = credits->first;
  credits->first = buffer->next;
  receive_buffer_free(buffer);
}

bool credits_consume(struct credits *credits, const struct channel *channel, size_t bytes,
                     struct packet *credit) {
  drop_first(credits);
  credits->to_return += bytes + FRAME_OVERHEAD;
  assert(credits->to_return <= credits->held);
  if (credits->to_return < CREDIT_BATCH)
    return false;
  *credit = channel_packet(channel, PACKET_CREDIT);
  credit->header.words[0] = credits->to_return;
  credits->held -= credits->to_return;
  credits->to_return = 0;
  return true;
}

void credits_close(struct credits *credits) {
  while (credits->first)
    drop_first(credits);
}
