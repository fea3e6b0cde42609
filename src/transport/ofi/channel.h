/* A channel over the fabric. Short frames are sent as packets. A long one is lent:
 *
 *   PACKET_RTS     the sender says where the payload lies, and the receiver reads it by RMA;
 *   PACKET_FIN   the receiver says that it has;
 *   PACKET_FIN_ACK  the sender says whether the loan still stood.
 *
 * A read may succeed after a failed call has given its buffer back, so only the verdict makes the
 * payload good. Called with the library lock. */
#ifndef ECCL_TRANSPORT_OFI_CHANNEL_H
#define ECCL_TRANSPORT_OFI_CHANNEL_H

#include "transport/credits.h"
#include "transport/ofi/partner.h"

#define LOAN_MAX_BYTES (16 * MIB)

/* The payload of PACKET_RTS, whose label is the frame's. */
struct loan_terms {
  uint64_t number, bytes;
  struct remote_place place;
};

/* The label of the other two. A loan that is returned for a retry goes on standing, and one that is
 * returned unread gets no verdict. */
enum { LOAN_NUMBER, LOAN_OUTCOME };
enum loan_outcome { OUTCOME_DONE, OUTCOME_RETRY, OUTCOME_UNREAD, OUTCOME_RECALLED };

struct ofi_channel {
  struct channel channel;
  struct partner *partner;
  struct credits credits;

  uint64_t frames_sent;
  struct list receipts; /* of frames that still need this process, in order */
  struct list loans;
  struct list fetches; /* one for each PACKET_RTS that waits in `credits` */
};

/* Buffers of FRAME_MAX_BYTES, for payloads that are not read from or to their own place. */
extern struct pool frame_pool;

/* The program's registration that covers these bytes, with one more user; or NULL. */
struct region *channel_kept_region(const struct ofi_channel *ofi, const void *address,
                                   size_t bytes);
/* Sends a return or a verdict; `before` is as in partner_post. */
void channel_answer(struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                    enum loan_outcome outcome, struct list *before);
void channel_fail(const struct ofi_channel *ofi, const struct error *cause);

#endif
