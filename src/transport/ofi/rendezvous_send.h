/* The sender's side of a loan; see transport/ofi/channel.h. */
#ifndef ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H
#define ECCL_TRANSPORT_OFI_RENDEZVOUS_SEND_H

#include "transport/ofi/channel.h"

/* Lends the payload or a copy of it. May release the lock. False after a `broken` event. */
bool rendezvous_send_start(struct ofi_channel *ofi, const struct send_request *send,
                           uint64_t number);
/* Answers a PACKET_FIN. */
void rendezvous_send_receive_fin(struct ofi_channel *ofi, uint64_t number, enum fin_status result);
/* Ends the loans with numbers from `first` to `last`. */
void rendezvous_send_revoke(struct ofi_channel *ofi, uint64_t first, uint64_t last);

#endif
