#include "transport/ofi/channel.h"

#include "transport/registration.h"

struct buffer_pool ofi_frame_pool;

struct mr *ofi_channel_find_mr(const struct ofi_channel *ofi, const void *address, size_t bytes) {
  struct mr *mr = registration_find(ofi->channel.table, address, bytes);
  if (mr)
    mr->users++;
  return mr;
}

void ofi_channel_send_fin(struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                          enum fin_status status, struct list *before) {
  struct packet packet = channel_packet(&ofi->channel, kind);
  packet.header.words[FIN_NUMBER] = number;
  packet.header.words[FIN_STATUS] = status;
  ofi_peer_send(ofi->peer, &packet, NULL, before, number);
}

void ofi_channel_fail(const struct ofi_channel *ofi, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "in a transfer with rank %d, %s", ofi->channel.peer,
                 cause->text);
  ofi->channel.table->events->broken(ofi->channel.table, &error);
}
