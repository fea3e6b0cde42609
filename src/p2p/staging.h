/* Stages sends and receives whose buffers are on a device; see core/staging.h for the memory.
 *
 * A send is fetched into slots a little ahead of its frames. The frames of all receives are packed
 * into slots, which are stored as they fill. No message holds a slot while it waits to be matched,
 * so any number of messages can share a few slots.
 *
 * The other files of p2p/ call it with the library lock, which it never releases. */
#ifndef ECCL_P2P_STAGING_H
#define ECCL_P2P_STAGING_H

#include "core/staging.h"

/* Where the send's bytes from `offset` on are in host memory; NULL while they are being fetched.
 *
 * Only the first send in a peer's queue may ask, and it must stay the first until
 * staging_keeps_turn returns false. Otherwise sends could hold slots while they wait for each
 * other.
 */
const void *staging_fetch(const struct request *send, size_t offset);
/* Call it after each frame, with the bytes sent so far. It frees the slots that are done. */
bool staging_keeps_turn(const struct request *send, size_t offset);

/* Takes the receive's next bytes, which belong at `offset`. Returns false if there is no room yet.
 */
bool staging_store(struct request *receive, size_t offset, const void *payload, size_t bytes);
/* Whether all that was stored is on the device. */
bool staging_is_stored(const struct request *receive);

/* Frees the slots of a message that has finished. */
void staging_release(const struct request *request);

#endif
