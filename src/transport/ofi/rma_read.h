/* The receiver's side of a loan; see transport/ofi/channel.h.
 *
 * A frame that fits a buffer of the pool is read as soon as it is announced, so that several are on
 * their way while one is reduced. A longer one waits to be read straight to its place. */
#ifndef ECCL_TRANSPORT_OFI_RMA_READ_H
#define ECCL_TRANSPORT_OFI_RMA_READ_H

#include "transport/ofi/channel.h"

enum rma_read_state {
  READ_NO_DESTINATION,
  READ_QUEUED,
  READ_POSTED,
  READ_AWAITING_ACK,
  READ_COMPLETE,
  READ_FAILED, /* only the failure of its call can follow */
};

struct rma_read {
  struct list link;
  struct list active_link; /* while queued or reading */
  struct fabric_op op;
  struct ofi_channel *ofi;
  struct rts_payload rts;
  enum rma_read_state state;

  char *to;
  struct mr *mr;
  struct pool_buffer *bounce; /* if `to` is in the pool */
  size_t bytes_read, bytes_posted;
  int failures, last_failure;
  int64_t failing_since;
};

/* Adds a fetch to the channel's. False after a `broken` event. */
bool rma_read_create(struct ofi_channel *ofi, const struct rts_payload *rts);
void rma_read_set_destination(struct rma_read *read, void *to);
void rma_read_receive_fin_ack(struct ofi_channel *ofi, uint64_t number, enum fin_status result);
/* Frees a fetch in any state, and nothing writes to its place afterwards. The sender of one that
 * was not whole hears of the failure from the engine. */
void rma_read_free(struct rma_read *read);

/* Starts and finishes reads. Returns whether the provider has yet to take some. */
bool rma_reads_advance(void);
void rma_reads_reset(void);

#endif
