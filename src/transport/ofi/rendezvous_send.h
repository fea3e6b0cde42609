/* The sender's side of a rendezvous; ofi/channel.h describes the protocol. ofi.c calls it. Its
 * state is in the channel, and belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H
#define ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H

#include "transport/ofi/channel.h"

/* Makes the payload, or a copy of it, readable by the peer, and sends PACKET_RTS. It may release
 * the lock. Returns false if it has failed the communicator. */
bool rendezvous_send_start(struct ofi_channel *ofi, const struct outgoing_frame *send,
                           uint64_t number);
void rendezvous_send_receive_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status status);
/* Ends every rendezvous with a number from `first` to `last`. */
void rendezvous_send_reclaim(struct ofi_channel *ofi, uint64_t first, uint64_t last);

#endif
