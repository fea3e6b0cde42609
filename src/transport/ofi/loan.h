/* The sender's side of a loan; see transport/ofi/channel.h. */
#ifndef ECCL_TRANSPORT_OFI_LOAN_H
#define ECCL_TRANSPORT_OFI_LOAN_H

#include "transport/ofi/channel.h"

/* Lends the payload or a copy of it. May release the lock. False after a `broken` event. */
bool loan_make(struct ofi_channel *ofi, const struct send_request *send, uint64_t number);
/* Answers a PACKET_FIN. */
void loan_take_back(struct ofi_channel *ofi, uint64_t number, enum loan_outcome outcome);
/* Ends the loans with numbers from `first` to `last`. */
void loan_end_range(struct ofi_channel *ofi, uint64_t first, uint64_t last);

#endif
