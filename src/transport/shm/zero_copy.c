#include "transport/shm/zero_copy.h"

#include "base/fork.h"
#include "base/lock.h"
#include "memory/mapping.h"

#include <stdlib.h>

/* A heap segment of a peer's process, mapped once for all channels to that process. */
struct peer_heap {
  struct list link;
  uint64_t process, heap_segment;
  struct mapping mapping;
  int users;
};

static struct list peer_heaps = LIST_INITIALIZER(peer_heaps);

AFTER_FORK_IN_CHILD() {
  list_init(&peer_heaps);
}

/* ---- Sending ---- */

/* Describes a buffer for the peer, and sends the peer its heap segment if need be. Returns false if
 * the buffer is not in the heap, or if the segment cannot be sent now. */
static bool export_buffer(struct shm_zero_copy *zero_copy, struct channel *channel,
                          const void *address, size_t bytes, struct location *location) {
  struct heap_location found;
  if (!heap_find(address, bytes, &found))
    return false;
  if (!(zero_copy->heap_segments_sent >> found.segment & 1)) {
    struct packet packet = channel_packet(channel, PACKET_MEMORY);
    packet.header.words[MEMORY_IS_HEAP] = true;
    packet.header.words[MEMORY_HEAP_SEGMENT] = found.segment;
    if (!connection_pass_descriptor(channel->connection, &packet, found.descriptor))
      return false;
    zero_copy->heap_segments_sent |= UINT64_C(1) << found.segment;
  }
  *location = (struct location){LOCATION_HEAP, found.segment, found.offset};
  return true;
}

bool shm_zero_copy_send(struct shm_zero_copy *zero_copy, struct channel *channel,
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
      !export_buffer(zero_copy, channel, send->payload, bytes, &locations[0]))
    return false;
  if (send->reply_to &&
      zero_copy->replies_requested - zero_copy->replies_received < MAX_AWAITED_REPLIES &&
      export_buffer(zero_copy, channel, send->reply_to, bytes, &locations[1])) {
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
    heap_unshare_pages(zero_copy->awaited[index].address, zero_copy->awaited[index].bytes);
  }
}

/* ---- Receiving ---- */

static char *import_buffer(const struct shm_zero_copy *zero_copy, struct channel *channel,
                           struct location location, size_t bytes) {
  char *address = NULL;
  if (location.heap_segment < HEAP_SEGMENTS) {
    if (!zero_copy->peer_heaps || !zero_copy->peer_heaps[location.heap_segment])
      return NULL;
    address =
        mapping_at(&zero_copy->peer_heaps[location.heap_segment]->mapping, location.offset, bytes);
  }
  if (!address)
    channel_reject(channel);
  return address;
}

const void *shm_zero_copy_view(struct shm_zero_copy *zero_copy, struct channel *channel,
                               const struct cell *cell, size_t bytes) {
  struct location reply = cell->reply;
  if (reply.kind == LOCATION_HEAP &&
      !(zero_copy->reply_to_peeked = import_buffer(zero_copy, channel, reply, bytes)))
    return NULL;
  return import_buffer(zero_copy, channel, cell->location, bytes);
}

const void *shm_zero_copy_next_reply(const struct shm_zero_copy *zero_copy, size_t bytes) {
  unsigned index = zero_copy->replies_received % MAX_AWAITED_REPLIES;
  bool fits = zero_copy->replies_received != zero_copy->replies_requested &&
              zero_copy->awaited[index].bytes == bytes;
  return fits ? zero_copy->awaited[index].address : NULL;
}

static struct peer_heap *open_peer_heap(uint64_t process, uint64_t heap_segment, int descriptor) {
  LIST_FOR_EACH(struct peer_heap, peer_heap, &peer_heaps, link) {
    if (peer_heap->process == process && peer_heap->heap_segment == heap_segment)
      return peer_heap;
  }
  struct peer_heap *peer_heap = calloc(1, sizeof *peer_heap);
  if (!peer_heap || !mapping_open(&peer_heap->mapping, descriptor, false)) {
    free(peer_heap);
    return NULL;
  }
  peer_heap->process = process;
  peer_heap->heap_segment = heap_segment;
  list_append(&peer_heaps, &peer_heap->link);
  return peer_heap;
}

bool shm_zero_copy_map(struct shm_zero_copy *zero_copy, struct channel *channel,
                       const struct receive_buffer *buffer) {
  uint64_t index = buffer->packet.header.words[MEMORY_HEAP_SEGMENT];
  if (!zero_copy->peer_heaps)
    zero_copy->peer_heaps = calloc(HEAP_SEGMENTS, sizeof(struct peer_heap *));
  struct peer_heap **heaps = zero_copy->peer_heaps;
  if (index >= HEAP_SEGMENTS || (heaps && heaps[index]))
    return false;
  if (heaps &&
      (heaps[index] = open_peer_heap(channel->connection->process, index, buffer->descriptor)))
    heaps[index]->users++;
  else
    channel_break(channel, "cannot map the ecclMemAlloc memory of");
  return true;
}

void shm_zero_copy_close(struct shm_zero_copy *zero_copy) {
  for (int i = 0; zero_copy->peer_heaps && i < HEAP_SEGMENTS; i++) {
    struct peer_heap *peer_heap = zero_copy->peer_heaps[i];
    if (peer_heap && --peer_heap->users == 0) {
      list_remove(&peer_heap->link);
      mapping_close(&peer_heap->mapping);
      free(peer_heap);
    }
  }
  free(zero_copy->peer_heaps);
}
