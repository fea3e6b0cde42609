#include "transport/shm/zero_copy.h"

#include "base/lock.h"

/* ---- Sending ---- */

/* Describes a buffer for the peer, and sends the peer its heap segment if need be. Returns false if
 * the buffer is not in the heap, or if the segment cannot be sent now. */
static bool export_buffer(const struct channel *channel, const void *address, size_t bytes,
                          struct location *location) {
  struct heap_location found;
  if (!heap_find(address, bytes, &found) ||
      !shm_peer_share(channel->connection->shm, AREA_HEAP + found.segment, found.descriptor))
    return false;
  *location = (struct location){LOCATION_HEAP, AREA_HEAP + found.segment, found.offset};
  return true;
}

bool shm_zero_copy_send(struct shm_zero_copy *zero_copy, const struct channel *channel,
                        const struct outgoing_frame *send, struct location locations[2]) {
  size_t bytes = send->frame.bytes;
  if (send->is_reply && zero_copy->reply_to_consumed) {
    if (!send->state.buffer)
      library_copy(zero_copy->reply_to_consumed, send->payload, bytes);
    locations[0].kind = LOCATION_REPLY_BUFFER;
    return true;
  }
  /* A reclaim ends the channel's use. CHANNEL_P2P must go on working when a call fails on only
   * one of the communicator's handles, so it always copies. */
  if (!send->allows_zero_copy || send->state.buffer || channel->kind == CHANNEL_P2P ||
      !export_buffer(channel, send->payload, bytes, &locations[0]))
    return false;
  if (send->reply_to &&
      zero_copy->replies_requested - zero_copy->replies_received < MAX_AWAITED_REPLIES &&
      export_buffer(channel, send->reply_to, bytes, &locations[1])) {
    unsigned index = zero_copy->replies_requested++ % MAX_AWAITED_REPLIES;
    zero_copy->awaited[index].address = send->reply_to;
    zero_copy->awaited[index].bytes = bytes;
  }
  return true;
}

void shm_zero_copy_reclaim(struct shm_zero_copy *zero_copy) {
  for (; zero_copy->replies_received != zero_copy->replies_requested;
       zero_copy->replies_received++) {
    unsigned index = zero_copy->replies_received % MAX_AWAITED_REPLIES;
    library_widen();
    heap_unshare_pages(zero_copy->awaited[index].address, zero_copy->awaited[index].bytes);
  }
}

/* ---- Receiving ---- */

static char *import_buffer(const struct channel *channel, struct location location, size_t bytes) {
  return shm_peer_address(channel->connection->shm, channel, location.area, location.offset, bytes);
}

const void *shm_zero_copy_view(struct shm_zero_copy *zero_copy, const struct channel *channel,
                               const struct cell *cell, size_t bytes) {
  struct location reply = cell->reply;
  if (reply.kind == LOCATION_HEAP &&
      !(zero_copy->reply_to_peeked = import_buffer(channel, reply, bytes)))
    return NULL;
  return import_buffer(channel, cell->location, bytes);
}

const void *shm_zero_copy_next_reply(const struct shm_zero_copy *zero_copy, size_t bytes) {
  unsigned index = zero_copy->replies_received % MAX_AWAITED_REPLIES;
  bool fits = zero_copy->replies_received != zero_copy->replies_requested &&
              zero_copy->awaited[index].bytes == bytes;
  return fits ? zero_copy->awaited[index].address : NULL;
}
