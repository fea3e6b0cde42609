/* Receives the messages of ofi/message.h and puts them in order. A channel's packet arrives at the
 * owner of the sender's TCP connection, as if it had come over that connection. The state belongs
 * to the library lock, which nothing here releases.
 *
 * Anyone on the fabric can send to an endpoint, so a message without a valid cookie is dropped. */
#ifndef ECCL_TRANSPORT_OFI_RECEIVE_H
#define ECCL_TRANSPORT_OFI_RECEIVE_H

#include "transport/ofi/peer.h"

ecclResult_t ofi_receive_open(struct error *error);
void ofi_receive_close(void);

/* Replaces the receives that have completed. Returns whether some are still missing. */
bool ofi_receive_post(void);
/* A peer has written to the slot with this index. */
void ofi_receive_write(uint32_t index);
/* Frees the messages and slots of a peer from which nothing more is wanted. */
void ofi_receive_forget(struct ofi_peer *peer);

#endif
