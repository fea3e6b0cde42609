#include "transport/channel.h"

int transport_wants_wake;

struct packet channel_packet(const struct channel *channel, enum packet_kind kind) {
  struct packet packet = peer_table_packet(channel->table, channel->peer, kind);
  packet.channel_kind = channel->kind;
  return packet;
}

struct packet channel_frame_packet(const struct channel *channel, const struct frame *frame) {
  struct packet packet = channel_packet(channel, PACKET_FRAME);
  packet.header = frame->header;
  packet.bytes = frame->bytes;
  return packet;
}

void channel_break(const struct channel *channel, const char *action) {
  struct error error;
  error_describe_system(&error, "%s rank %d", action, channel->peer);
  channel->table->events->broken(channel->table, &error);
}

void channel_reject(const struct channel *channel) {
  struct error error;
  error_describe(&error, ecclInternalError, "rank %d sent a malformed %s frame", channel->peer,
                 channel->transport->name);
  channel->table->events->broken(channel->table, &error);
}
