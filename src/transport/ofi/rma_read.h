/* The receiver's side of a rendezvous; ofi/channel.h describes the protocol. ofi.c and progress.c
 * call it. Its state, with the process's lists of active reads, belongs to the library lock.
 *
 * A frame waits until its destination is known, and is read straight into that. If anything keeps
 * the read from working, the sender is asked to copy the frame instead. */
#ifndef ECCL_TRANSPORT_OFI_RMA_READ_H
#define ECCL_TRANSPORT_OFI_RMA_READ_H

#include "transport/ofi/channel.h"

enum rma_read_state {
  READ_NO_DESTINATION,
  READ_QUEUED,
  READ_POSTED,
  READ_AWAITING_ACK,
  READ_AWAITING_PIECES,
  READ_COMPLETE,
  READ_FAILED, /* the frame never completes, and its call is about to fail */
};

struct rma_read {
  struct list link;
  struct list active_link; /* in a process-wide list while READ_QUEUED or READ_POSTED */
  struct fabric_op op;
  struct ofi_channel *ofi;
  struct rts_payload rts;
  enum rma_read_state state;

  char *to;
  struct mr *mr;
  size_t bytes_read, bytes_posted;
};

/* Appends a read to the channel's list. Returns false if it has failed the communicator. */
bool rma_read_create(struct ofi_channel *ofi, const struct rts_payload *rts);
void rma_read_set_destination(struct rma_read *read, void *to);
void rma_read_receive_fin_ack(struct ofi_channel *ofi, uint64_t number, enum fin_status status);
/* Takes a PACKET_PIECE. Returns false if it is malformed. */
bool rma_read_receive_piece(struct ofi_channel *ofi, const struct receive_buffer *buffer);
/* Frees a read in any state. Nothing writes to its destination afterwards. If the read was
 * incomplete, the caller's failure handling must tell the sender. */
void rma_read_free(struct rma_read *read);

/* Posts and completes reads. Returns whether some still wait for the provider to accept them. */
bool rma_reads_advance(void);

#endif
