#include "transport/ofi/channel.h"

#include "transport/registration.h"

struct mr *ofi_channel_mr(const struct ofi_channel *ofi, const void *address, size_t bytes,
                          uint64_t access) {
  struct mr *mr = registration_find(ofi->channel.table, address, bytes);
  if (!mr)
    return mr_create(address, bytes, access);
  mr->users++;
  return mr;
}

struct packet ofi_channel_fin(const struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                              enum fin_status status) {
  struct packet packet = channel_packet(&ofi->channel, kind);
  packet.header.words[FIN_NUMBER] = number;
  packet.header.words[FIN_STATUS] = status;
  return packet;
}

void ofi_channel_send_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status) {
  struct packet packet = ofi_channel_fin(ofi, PACKET_FIN, number, status);
  ofi_send_control(ofi->peer, &packet, NULL, NULL, 0);
}
