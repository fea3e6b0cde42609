/* The state of an ofi channel, and its protocol. ofi.c, rendezvous_send.c and rma_read.c share it,
 * and it belongs to the library lock.
 *
 * A frame of up to FRAME_MAX_BYTES, as all of a collective's are, is copied into one message. A
 * longer frame goes from buffer to buffer, by rendezvous:
 *
 *   PACKET_RTS      The sender says where the payload is, and the receiver reads it by RMA.
 *   PACKET_FIN      The receiver says how the read ended.
 *   PACKET_FIN_ACK  After a read that succeeded: whether the sender has reclaimed the payload.
 *   PACKET_PIECE    After one that failed: the next part of the payload, copied.
 *
 * A read can succeed even after the sender's call has failed and its buffer has been reused. So the
 * receiver trusts the payload only after PACKET_FIN_ACK. */
#ifndef ECCL_TRANSPORT_OFI_CHANNEL_H
#define ECCL_TRANSPORT_OFI_CHANNEL_H

#include "transport/credits.h"
#include "transport/ofi/send.h"

#define OFI_RENDEZVOUS_MAX_BYTES (16 * MIB)

/* The payload of PACKET_RTS. The packet's header is the frame's header. */
struct rts_payload {
  uint64_t number, bytes;
  struct remote_address remote;
};

/* The header of PACKET_FIN, PACKET_FIN_ACK and PACKET_PIECE. */
enum { FIN_NUMBER, FIN_STATUS };
enum fin_status { FIN_DONE, FIN_MUST_COPY, FIN_UNREAD, FIN_RECLAIMED };

struct ofi_channel {
  struct channel channel;
  struct ofi_peer *peer;
  struct credits credits;
  bool has_failed; /* to connect, where it could not fall back to TCP */

  struct outgoing *reply; /* the message that `recv_view` has given to a reply; or NULL */
  uint64_t frames_sent;
  struct list pending_sends; /* of frames that still need this process, in order */
  struct list rendezvous_sends;
  struct list reads; /* one for each PACKET_RTS that waits in `credits` */
};

/* A memory region that covers these bytes, which the caller must drop: one that the program has
 * registered, or else a new one. Returns NULL if memory ran out. */
struct mr *ofi_channel_mr(const struct ofi_channel *ofi, const void *address, size_t bytes,
                          uint64_t access);
/* Makes a PACKET_FIN or a PACKET_FIN_ACK. */
struct packet ofi_channel_fin(const struct ofi_channel *ofi, enum packet_kind kind, uint64_t number,
                              enum fin_status status);
void ofi_channel_send_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status);

#endif
