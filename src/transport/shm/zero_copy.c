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

size_t shm_zero_copy_message_bytes(const void *buffer, size_t bytes) {
  /* Long enough to hide the round trip between frames, and short enough for a turn of a task. */
  size_t most = size_min(bytes, 2 * MIB);
  return frame_is_long(most) && heap_find(buffer, most, &(struct heap_location){0}) ? most : 0;
}

struct location shm_zero_copy_name_reply(struct shm_zero_copy *zero_copy,
                                         const struct channel *channel,
                                         const struct outgoing_frame *send) {
  struct location location = {0};
  if (send->reply_to && send->allows_zero_copy && frame_is_long(send->reply_bytes) &&
      zero_copy->replies_requested - zero_copy->replies_received < MAX_AWAITED_REPLIES &&
      export_buffer(channel, send->reply_to, send->reply_bytes, &location)) {
    unsigned index = zero_copy->replies_requested++ % MAX_AWAITED_REPLIES;
    zero_copy->awaited[index].address = send->reply_to;
    zero_copy->awaited[index].bytes = send->reply_bytes;
  }
  return location;
}

bool shm_zero_copy_send(struct shm_zero_copy *zero_copy, const struct channel *channel,
                        const struct outgoing_frame *send, struct location locations[2]) {
  size_t bytes = send->frame.bytes;
  char *reply_to =
      send->is_reply ? shm_zero_copy_address(channel, zero_copy->reply_to_consumed, bytes) : NULL;
  if (reply_to) {
    if (send->state.buffer)
      store_choice_end(&zero_copy->stores, zero_copy->reply_write, bytes);
    else
      store_choice_copy(&zero_copy->stores, reply_to, send->payload, bytes);
    locations[0].kind = LOCATION_REPLY_BUFFER;
    return true;
  }
  if (!send->allows_zero_copy || send->state.buffer ||
      !export_buffer(channel, send->payload, bytes, &locations[0]))
    return false;
  locations[1] = shm_zero_copy_name_reply(zero_copy, channel, send);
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

char *shm_zero_copy_address(const struct channel *channel, struct location location, size_t bytes) {
  if (location.kind != LOCATION_HEAP)
    return NULL;
  return shm_peer_address(channel->connection->shm, channel, location.area, location.offset, bytes);
}

bool shm_zero_copy_peek_reply(struct shm_zero_copy *zero_copy, const struct channel *channel,
                              const struct cell *cell) {
  zero_copy->reply_to_peeked = cell->reply;
  return zero_copy->reply_to_peeked.kind != LOCATION_HEAP ||
         shm_zero_copy_address(channel, zero_copy->reply_to_peeked, 1);
}

void shm_zero_copy_prepare_reply(struct shm_zero_copy *zero_copy, const struct channel *channel,
                                 struct outgoing_frame *reply, size_t bytes) {
  reply->state.buffer = shm_zero_copy_address(channel, zero_copy->reply_to_peeked, bytes);
  if (!reply->state.buffer)
    return;
  zero_copy->reply_write = store_choice_begin(&zero_copy->stores);
  reply->state.wants_nontemporal = zero_copy->reply_write.way == STORE_NONTEMPORAL;
}

const void *shm_zero_copy_next_reply(const struct shm_zero_copy *zero_copy, size_t bytes) {
  unsigned index = zero_copy->replies_received % MAX_AWAITED_REPLIES;
  bool fits = zero_copy->replies_received != zero_copy->replies_requested &&
              zero_copy->awaited[index].bytes == bytes;
  return fits ? zero_copy->awaited[index].address : NULL;
}
