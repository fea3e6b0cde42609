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
#include "transport/ofi/peer.h"

#define OFI_RENDEZVOUS_MAX_BYTES (16 * MIB)

/* The payload of PACKET_RTS, whose label is the frame's. */
struct rts_payload {
  uint64_t number, bytes;
  struct remote_address remote;
};

/* The label of the other two. A loan that is returned for a retry goes on standing, and one that is
 * returned unread gets no verdict. */
enum { FIN_NUMBER, FIN_STATUS };
enum fin_status { FIN_DONE, FIN_RETRY, FIN_UNREAD, FIN_REVOKED };

struct ofi_channel {
  struct channel channel;
  struct ofi_peer *peer;
  struct credits credits;

  uint64_t frames_sent;
  struct list pending_sends; /* of frames that still need this process, in order */
  struct list rendezvous_sends;
  struct list reads; /* one for each PACKET_RTS that waits in `credits` */
};

/* Buffers of FRAME_MAX_BYTES, for payloads that are not read from or to their own place. */
extern struct buffer_pool ofi_frame_pool;

/* The program's registration that covers these bytes, with one more user; or NULL. */
struct mr *ofi_channel_find_mr(const struct ofi_channel *ofi, const void *address, size_t bytes);
/* Sends a return or a verdict; `before` is as in ofi_peer_send. */
void ofi_channel_send_fin(struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                          enum fin_status result, struct list *before);
void ofi_channel_fail(const struct ofi_channel *ofi, const struct error *cause);

#endif
