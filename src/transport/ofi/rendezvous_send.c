#include "transport/ofi/rendezvous_send.h"

#include "base/fork.h"

#include <stdlib.h>

/* After a registration or a read has failed, the next one would most likely fail too. */
#define COPYING_TIME SECOND

struct rendezvous_send {
  struct list link, copying_link;
  struct pending_send pending_send;
  struct ofi_channel *ofi;
  struct mr *mr;
  const char *rest; /* of the payload, which has not been sent in pieces */
  size_t rest_bytes;
};

static struct list copying = LIST_INITIALIZER(copying);

AFTER_FORK_IN_CHILD() {
  list_init(&copying);
}

static void free_rendezvous(struct rendezvous_send *rendezvous) {
  list_remove(&rendezvous->link);
  list_remove(&rendezvous->copying_link);
  list_remove(&rendezvous->pending_send.link);
  mr_drop(rendezvous->mr);
  free(rendezvous);
}

bool rendezvous_send_is_possible(const struct ofi_peer *peer) {
  return ofi_peer_decision(peer) == DECISION_FABRIC && mr_limits.allows_user_memory &&
         (!peer->copies_until || clock_now() >= peer->copies_until);
}

static void copy_for_a_while(const struct ofi_channel *ofi, const char *reason) {
  if (!ofi->peer->copies_until)
    LOG(LOG_INFO, "a long message to rank %d is copied: %s", ofi->channel.peer, reason);
  ofi->peer->copies_until = clock_now() + COPYING_TIME;
}

bool rendezvous_send_start(struct ofi_channel *ofi, const struct outgoing_frame *send,
                           uint64_t number) {
  struct rts_payload rts = {number, .bytes = send->frame.bytes};
  struct error error;
  struct rendezvous_send *rendezvous = malloc(sizeof *rendezvous);
  struct mr *mr = ofi_channel_mr(ofi, send->payload, rts.bytes, FI_REMOTE_READ);
  ecclResult_t result = rendezvous && mr ? mr_remote_address(mr, send->payload, &rts.remote, &error)
                                         : error_no_memory(&error);
  if (result != ecclSuccess) {
    free(rendezvous);
    mr_drop(mr);
    copy_for_a_while(ofi, error.text);
    return false;
  }
  *rendezvous =
      (struct rendezvous_send){.pending_send = {.number = number, .completes_out_of_order = true},
                               .ofi = ofi,
                               .mr = mr,
                               .rest = send->payload,
                               .rest_bytes = rts.bytes};
  list_init(&rendezvous->copying_link);
  list_append(&ofi->rendezvous_sends, &rendezvous->link);
  list_append(&ofi->pending_sends, &rendezvous->pending_send.link);
  struct packet packet = channel_packet(&ofi->channel, PACKET_RTS);
  packet.header = send->frame.header;
  packet.bytes = sizeof rts;
  ofi_send_control(ofi->peer, &packet, &rts, NULL, 0);
  return true;
}

void rendezvous_send_receive_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status) {
  struct rendezvous_send *found = NULL;
  LIST_FOR_EACH(struct rendezvous_send, rendezvous, &ofi->rendezvous_sends, link) {
    if (rendezvous->pending_send.number == number)
      found = rendezvous;
  }
  /* The send is not done until the PACKET_FIN_ACK has left, so that takes the rendezvous' place. */
  struct packet ack =
      ofi_channel_fin(ofi, PACKET_FIN_ACK, number, found ? FIN_DONE : FIN_RECLAIMED);
  if (status == FIN_DONE)
    ofi_send_control(ofi->peer, &ack, NULL, found ? &found->pending_send.link : NULL, number);
  if (found && status == FIN_MUST_COPY) {
    copy_for_a_while(ofi, "that rank cannot read it");
    list_move(&copying, &found->copying_link);
  } else if (found) {
    free_rendezvous(found);
  }
}

/* The piece takes a place of its own among the pending sends. */
static bool send_piece(struct rendezvous_send *rendezvous) {
  struct packet packet = channel_packet(&rendezvous->ofi->channel, PACKET_PIECE);
  uint64_t number = packet.header.words[FIN_NUMBER] = rendezvous->pending_send.number;
  packet.bytes = (uint32_t)size_min(rendezvous->rest_bytes, PACKET_MAX_BYTES);
  struct outgoing *message = ofi_send_reserve(rendezvous->ofi->peer, packet.bytes);
  if (!message)
    return false;
  memcpy(message_payload_in(&message->buffer), rendezvous->rest, packet.bytes);
  rendezvous->rest += packet.bytes;
  rendezvous->rest_bytes -= packet.bytes;
  ofi_send_commit(message, &packet, &rendezvous->pending_send.link, number);
  return true;
}

void rendezvous_sends_advance(void) {
  LIST_FOR_EACH(struct rendezvous_send, rendezvous, &copying, copying_link) {
    while (rendezvous->rest_bytes && send_piece(rendezvous)) {
    }
    if (!rendezvous->rest_bytes)
      free_rendezvous(rendezvous);
  }
}

void rendezvous_send_reclaim(struct ofi_channel *ofi, uint64_t first, uint64_t last) {
  LIST_FOR_EACH(struct rendezvous_send, rendezvous, &ofi->rendezvous_sends, link) {
    if (first <= rendezvous->pending_send.number && rendezvous->pending_send.number <= last)
      free_rendezvous(rendezvous);
  }
}
