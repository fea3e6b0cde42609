#include "transport/ofi/rendezvous_send.h"

#include "base/lock.h"

#include <stdlib.h>

struct rendezvous_send {
  struct list link;
  struct pending_send pending_send;
  struct mr *mr; /* of the payload itself; NULL if `copy` is used instead */
  struct pool_buffer *copy;
};

static void free_rendezvous(struct rendezvous_send *rendezvous) {
  list_remove(&rendezvous->link);
  list_remove(&rendezvous->pending_send.link);
  mr_drop(rendezvous->mr);
  if (rendezvous->copy)
    buffer_pool_put(&ofi_frame_pool, rendezvous->copy);
  free(rendezvous);
}

/* On a provider that pins pages, a registration costs more than a copy of one frame. */
static bool is_worth_registering(size_t bytes) {
  return bytes > FRAME_MAX_BYTES || !fabric_has_mr_mode(FI_MR_ALLOCATED | FI_MR_LOCAL);
}

static ecclResult_t expose(struct ofi_channel *ofi, const struct outgoing_frame *send,
                           struct rendezvous_send *rendezvous, struct remote_address *remote,
                           struct error *error) {
  size_t bytes = send->frame.bytes;
  if (send->allows_zero_copy)
    rendezvous->mr = ofi_channel_find_mr(ofi, send->payload, bytes);
  if (send->allows_zero_copy && !rendezvous->mr && is_worth_registering(bytes) &&
      !(rendezvous->mr = mr_create(send->payload, bytes, FI_REMOTE_READ)))
    return error_no_memory(error);
  if (rendezvous->mr)
    return mr_remote_address(rendezvous->mr, send->payload, remote, error);
  if (!(rendezvous->copy = buffer_pool_get(&ofi_frame_pool)))
    return error_no_memory(error);
  library_copy(rendezvous->copy->data, send->payload, bytes);
  return mr_remote_address(rendezvous->copy->mr, rendezvous->copy->data, remote, error);
}

bool rendezvous_send_start(struct ofi_channel *ofi, const struct outgoing_frame *send,
                           uint64_t number) {
  struct rendezvous_send *rendezvous = calloc(1, sizeof *rendezvous);
  if (!rendezvous) {
    channel_break(&ofi->channel, "cannot send to");
    return false;
  }
  rendezvous->pending_send.number = number;
  rendezvous->pending_send.completes_out_of_order = send->frame.bytes > FRAME_MAX_BYTES;
  list_append(&ofi->rendezvous_sends, &rendezvous->link);
  list_append(&ofi->pending_sends, &rendezvous->pending_send.link);
  struct rts_payload rts = {number, .bytes = send->frame.bytes};
  struct error error;
  if (expose(ofi, send, rendezvous, &rts.remote, &error)) {
    ofi_channel_fail(ofi, &error);
    return false;
  }
  struct packet packet = channel_packet(&ofi->channel, PACKET_RTS);
  packet.header = send->frame.header;
  packet.bytes = sizeof rts;
  ofi_peer_send(ofi->peer, &packet, &rts, NULL, 0);
  return true;
}

void rendezvous_send_receive_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status) {
  LIST_FOR_EACH(struct rendezvous_send, rendezvous, &ofi->rendezvous_sends, link) {
    if (rendezvous->pending_send.number != number)
      continue;
    /* The send is not done until the PACKET_FIN_ACK has left, so that packet takes the place of the
     * rendezvous among the pending sends. */
    if (status != FIN_UNREAD)
      ofi_channel_send_fin(ofi, PACKET_FIN_ACK, number, status, &rendezvous->pending_send.link);
    if (status != FIN_RETRY)
      free_rendezvous(rendezvous);
    return;
  }
  if (status != FIN_UNREAD)
    ofi_channel_send_fin(ofi, PACKET_FIN_ACK, number, FIN_RECLAIMED, NULL);
}

void rendezvous_send_reclaim(struct ofi_channel *ofi, uint64_t first, uint64_t last) {
  LIST_FOR_EACH(struct rendezvous_send, rendezvous, &ofi->rendezvous_sends, link) {
    if (first <= rendezvous->pending_send.number && rendezvous->pending_send.number <= last)
      free_rendezvous(rendezvous);
  }
}
