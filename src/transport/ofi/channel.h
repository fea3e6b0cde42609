/* The state of an ofi channel, and its protocol. ofi.c, rendezvous_send.c and rma_read.c share it,
 * and it belongs to the library lock.
 *
 * A frame of up to OFI_EAGER_MAX_BYTES is sent eagerly, as a packet. A longer frame goes by
 * rendezvous:
 *
 *   PACKET_RTS      The sender says where the payload is, and the receiver reads it by RMA.
 *   PACKET_FIN      The receiver says how the read ended.
 *   PACKET_FIN_ACK  The sender says whether it has reclaimed the payload.
 *
 * A read can succeed even after the sender's call has failed and its buffer has been reused. So the
 * receiver trusts the payload only after PACKET_FIN_ACK. */
#ifndef ECCL_TRANSPORT_OFI_CHANNEL_H
#define ECCL_TRANSPORT_OFI_CHANNEL_H

#include "transport/credits.h"
#include "transport/ofi/peer.h"

#define OFI_RENDEZVOUS_MAX_BYTES (16 * MIB)

/* The payload of PACKET_RTS. The packet's header is the frame's header. */
struct rts_payload {
  uint64_t number, bytes;
  struct remote_address remote;
};

/* The header of PACKET_FIN and PACKET_FIN_ACK. After FIN_RETRY the payload stays readable. A
 * PACKET_FIN with FIN_UNREAD gets no PACKET_FIN_ACK. */
enum { FIN_NUMBER, FIN_STATUS };
enum fin_status { FIN_DONE, FIN_RETRY, FIN_UNREAD, FIN_RECLAIMED };

struct ofi_channel {
  struct channel channel;
  struct ofi_peer *peer;
  struct credits credits;

  uint64_t frames_sent;
  struct list pending_sends; /* of frames that still need this process, in order */
  struct list rendezvous_sends;
  struct list reads; /* one for each PACKET_RTS that waits in `credits` */
};

/* Buffers of FRAME_MAX_BYTES, for a rendezvous that does not use the caller's own buffer. */
extern struct buffer_pool ofi_frame_pool;

/* The memory region of a buffer that the program has registered and that covers these bytes; or
 * NULL. The caller must drop it. */
struct mr *ofi_channel_find_mr(const struct ofi_channel *ofi, const void *address, size_t bytes);
/* Sends a PACKET_FIN or a PACKET_FIN_ACK. `before` is as for ofi_peer_send. */
void ofi_channel_send_fin(struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                          enum fin_status status, struct list *before);
/* Fails the communicator, with an error that names the peer. */
void ofi_channel_fail(const struct ofi_channel *ofi, const struct error *cause);

#endif
