/* The process's slots (ofi/message.h), and their grants to its peers. ofi/receive.c and ofi/setup.c
 * call this. Its state belongs to the library lock.
 *
 * All peers and communicators share one pool. A peer starts with one slot, gets more as it writes,
 * and returns them when it has been idle. A slot is replaced when its message arrives and not when
 * that is consumed, so an unread channel never holds up another. */
#ifndef ECCL_TRANSPORT_OFI_GRANTS_H
#define ECCL_TRANSPORT_OFI_GRANTS_H

#include "transport/ofi/peer.h"

void grants_open(void);
void grants_close(void);

/* Grants a new peer its first slot. */
ecclResult_t grants_add_peer(struct ofi_peer *peer, struct error *error);
/* The peer may still be writing to its slots, so they are never used again. */
void grants_remove_peer(struct ofi_peer *peer);

/* Gives the peer no further slots. */
void grants_stop(struct ofi_peer *peer);
/* How many slots may keep messages that have not been consumed. The writers share as many. */
size_t grants_max_held(void);

/* The slot with this index, if it is granted to a peer; otherwise NULL. */
struct incoming *grants_find_slot(uint64_t index);
/* Ends the grant of a slot that has been written. */
void grants_use_up(struct incoming *slot);
/* Grants the peer as many slots as it should have, if the pool has them. Returns false if the peer
 * is left with none. */
bool grants_replenish(struct ofi_peer *peer);
/* Takes a PACKET_OFI_RETURN. Returns false if it is malformed. */
bool grants_take_back(struct ofi_peer *peer, const struct receive_buffer *buffer);

#endif
