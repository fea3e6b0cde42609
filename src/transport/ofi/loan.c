#include "transport/ofi/loan.h"

#include "base/lock.h"

#include <stdlib.h>

struct loan {
  struct list link;
  struct receipt receipt;
  struct region *region; /* of the payload itself; or else */
  struct buffer_record *copy;
};

static void free_loan(struct loan *loan) {
  list_remove(&loan->link);
  list_remove(&loan->receipt.link);
  region_drop(loan->region);
  if (loan->copy)
    pool_give(&frame_pool, loan->copy);
  free(loan);
}

/* Where registering pins pages, it costs more than copying one frame. */
static bool is_worth_registering(size_t bytes) {
  return bytes > FRAME_MAX_BYTES || !fabric_demands(FI_MR_ALLOCATED | FI_MR_LOCAL);
}

static ecclResult_t expose(struct ofi_channel *ofi, const struct send_request *send,
                           struct loan *loan, struct remote_place *place, struct error *error) {
  size_t bytes = send->frame.bytes;
  if (send->allows_zero_copy)
    loan->region = channel_kept_region(ofi, send->payload, bytes);
  if (send->allows_zero_copy && !loan->region && is_worth_registering(bytes) &&
      !(loan->region = region_create(send->payload, bytes, FI_REMOTE_READ)))
    return error_no_memory(error);
  if (loan->region)
    return region_expose(loan->region, send->payload, place, error);
  if (!(loan->copy = pool_take(&frame_pool)))
    return error_no_memory(error);
  library_copy(loan->copy->data, send->payload, bytes);
  return region_expose(loan->copy->region, loan->copy->data, place, error);
}

bool loan_make(struct ofi_channel *ofi, const struct send_request *send, uint64_t number) {
  struct loan *loan = calloc(1, sizeof *loan);
  if (!loan) {
    channel_break(&ofi->channel, "cannot send to");
    return false;
  }
  loan->receipt.number = number;
  loan->receipt.is_apart = send->frame.bytes > FRAME_MAX_BYTES;
  list_append(&ofi->loans, &loan->link);
  list_append(&ofi->receipts, &loan->receipt.link);
  struct loan_terms terms = {number, .bytes = send->frame.bytes};
  struct error error;
  if (expose(ofi, send, loan, &terms.place, &error)) {
    channel_fail(ofi, &error);
    return false;
  }
  struct packet packet = channel_packet(&ofi->channel, PACKET_RTS);
  packet.header = send->frame.header;
  packet.bytes = sizeof terms;
  partner_post(ofi->partner, &packet, &terms, NULL, 0);
  return true;
}

void loan_take_back(struct ofi_channel *ofi, uint64_t number, enum loan_outcome outcome) {
  LIST_FOR_EACH(struct loan, loan, &ofi->loans, link) {
    if (loan->receipt.number != number)
      continue;
    /* The peer needs the verdict too, so that takes the loan's place among the receipts. */
    if (outcome != OUTCOME_UNREAD)
      channel_answer(ofi, PACKET_FIN_ACK, number, outcome, &loan->receipt.link);
    if (outcome != OUTCOME_RETRY)
      free_loan(loan);
    return;
  }
  if (outcome != OUTCOME_UNREAD)
    channel_answer(ofi, PACKET_FIN_ACK, number, OUTCOME_RECALLED, NULL);
}

void loan_end_range(struct ofi_channel *ofi, uint64_t first, uint64_t last) {
  LIST_FOR_EACH(struct loan, loan, &ofi->loans, link) {
    if (first <= loan->receipt.number && loan->receipt.number <= last)
      free_loan(loan);
  }
}
