/* The sender's side of a rendezvous; ofi/channel.h describes the protocol. ofi.c and progress.c
 * call it. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H
#define ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H

#include "transport/ofi/channel.h"

/* Whether it is worth trying to send so long a frame by rendezvous. */
bool rendezvous_send_is_possible(const struct ofi_peer *peer);
/* Makes the payload readable by the peer, and sends PACKET_RTS. Returns false if the payload must
 * be copied instead. */
bool rendezvous_send_start(struct ofi_channel *ofi, const struct outgoing_frame *send,
                           uint64_t number);
void rendezvous_send_receive_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status);
/* Ends every rendezvous with a number from `first` to `last`. */
void rendezvous_send_reclaim(struct ofi_channel *ofi, uint64_t first, uint64_t last);
/* Sends as many of the pieces that are due as there is room for. */
void rendezvous_sends_advance(void);

#endif
