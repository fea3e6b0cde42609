#include "transport/shm/shm.h"

#include "base/lock.h"
#include "transport/long_copy.h"
#include "transport/shm/setup.h"

/* A zero-copy id is the frame's number with this bit set, since an id must not be 0. */
#define ZERO_COPY_ID_BIT (UINT64_C(1) << 32)

/* While the pool has more than this in use, a channel has only one bulk frame in it at a time. */
#define BUSY_POOL_BYTES (2 * MIB)

static bool shm_reaches(const struct peer_info *a, const struct peer_info *b) {
  return a->host.memory == b->host.memory;
}

static void wake_peer(const struct channel *channel) {
  library_widen();
  struct packet wake = channel_packet(channel, PACKET_WAKE);
  connection_send(channel->connection, &wake, NULL);
}

/* A slot or a zero-copy buffer may pass between two threads by way of a ring, or of another
 * process. ThreadSanitizer cannot see that order, so builds with assertions repeat it where it can.
 */
static void note_handover(struct shm_channel *shm, uint32_t location_kind) {
#ifndef NDEBUG
  if (location_kind != LOCATION_POOL)
    shm->peer->handovers++;
#endif
  (void)shm;
  (void)location_kind;
}

static char *slot_address(struct shm_channel *shm, bool is_own, uint64_t offset, size_t bytes) {
  if (!is_own)
    return shm_peer_address(shm->peer, &shm->channel, AREA_SLOTS, offset, bytes);
  char *address = mapping_at(&shm->peer->own_slots, offset, bytes);
  if (!address)
    channel_reject(&shm->channel);
  return address;
}

/* ---- Sending ---- */

/* Records that `reader` holds up the send, and returns false. */
static bool wait_for(struct shm_reader *reader, struct outgoing_frame *send) {
  send->waits_for = reader->channel->peer;
  if (!transport_wants_wake)
    return false;
  ring_request_wake(&reader->ring.shared->writer_wake_requests);
  /* A peer with no receive posted reads its CHANNEL_P2P only when a packet asks it to, and then
   * only until the ring is empty. So it is asked again whenever either side has moved. */
  struct shm_channel *shm = shm_of(reader->channel);
  bool has_moved =
      shm->sent_at_last_wake != reader->sent || shm->consumed_at_last_wake != reader->consumed;
  if (shm->channel.kind == CHANNEL_P2P && has_moved)
    wake_peer(&shm->channel);
  shm->sent_at_last_wake = reader->sent;
  shm->consumed_at_last_wake = reader->consumed;
  return false;
}

/* Where a copy of the payload should start within its cache line. From about 2 KiB, memcpy uses an
 * instruction that is faster, on some processors many times faster, when the source and the
 * destination start at the same offset in their lines. */
static size_t misalignment_of(const struct outgoing_frame *send) {
  return send->frame.bytes > 2 * KIB ? (uintptr_t)send->payload % CACHE_LINE : 0;
}

static bool fill_slot(struct shm_channel *shm, const struct outgoing_frame *send,
                      struct location *location) {
  if (send->state.buffer) {
    assert(shm->has_refilled_slot);
    shm->has_refilled_slot = false;
    *location = (struct location){shm->refilled_slot.kind, .offset = shm->refilled_slot.offset};
    return true;
  }
  size_t bytes = send->frame.bytes;
  return_refilled_slot(shm);
  if (!shm->uses_slots || send->is_for_several ||
      (bytes < shm->channel.table->info.host.caches.first_kib * KIB &&
       !slots_suit_short_payloads(shm->slots)) ||
      !shm_peer_has_slot(shm->peer, shm->slots, shm->reader->segment->reader_count))
    return false;
  struct slot slot = slots_take(shm->slots, bytes);
  slot.offset += misalignment_of(send) - slot.offset % CACHE_LINE;
  *location = (struct location){slot.kind, .offset = slot.offset};
  char *address = slot_address(shm, slot.kind == LOCATION_WRITERS_SLOT, slot.offset, bytes);
  if (address)
    library_copy(address, send->payload, bytes);
  return address != NULL;
}

/* Many peers may ask for long messages at once, and a full window for each would be too much. */
static bool must_wait_for_pool(struct shm_reader *reader, const struct outgoing_frame *send) {
  if (!send->is_bulk || pool_bytes_in_use(reader->pool) <= BUSY_POOL_BYTES)
    return false;
  shm_reader_update(reader);
  return reader->block_count > 0;
}

/* Leaves a reference to the payload's copy in `send->state`. The copy that an earlier peer was sent
 * is used again, unless its block has become free meanwhile. */
static bool copy_to_pool(struct shm_channel *shm, struct outgoing_frame *send) {
  struct send_state *state = &send->state;
  struct pool *pool = shm->reader->pool;
  size_t bytes = round_up(misalignment_of(send) + send->frame.bytes, SHARING_DISTANCE);
  if (state->copy.block && pool_retain(pool, &state->copy))
    return true;
  if (!state->copy.block) {
    struct shm_reader *slowest =
        must_wait_for_pool(shm->reader, send)
            ? shm->reader
            : shm_segment_reserve(shm->reader->segment, bytes, &state->position);
    if (slowest)
      return wait_for(slowest, send);
  }
  if (pool_would_grow(pool, bytes))
    shm_readers_release_consumed(pool);
  if (pool_would_grow(pool, bytes))
    shm_readers_free_done(pool);
  if (!pool_allocate(pool, bytes, &state->copy)) {
    channel_break(&shm->channel, "cannot create shared memory for");
    return false;
  }
  store_choice_copy(&pool->stores,
                    state->copy.block->memory + state->copy.offset + misalignment_of(send),
                    send->payload, send->frame.bytes);
  return true;
}

static struct pool_block *fill_pool(struct shm_channel *shm, struct outgoing_frame *send,
                                    struct location *location) {
  if (!copy_to_pool(shm, send))
    return NULL;
  struct pool_block *block = send->state.copy.block;
  *location = (struct location){LOCATION_POOL, AREA_POOL + block->segment,
                                block->offset + send->state.copy.offset + misalignment_of(send)};
  if (shm_peer_share(shm->peer, location->area, block->descriptor))
    return block;
  pool_release(shm->reader->pool, block);
  return NULL;
}

static bool shm_send(struct channel *channel, struct outgoing_frame *send) {
  ASSERT_ARENA_LOCKED(channel->arena);
  struct shm_channel *shm = shm_of(channel);
  if (!shm->can_send && !shm_share_segment(shm))
    return false;
  struct shm_reader *reader = shm->reader;
  if (!shm_reader_has_free_cell(reader))
    return wait_for(reader, send);

  size_t bytes = send->frame.bytes;
  struct cell *cell = ring_cell(reader->ring, reader->sent);
  struct pool_block *block = NULL;
  if (!bytes) {
    cell->reply = shm_zero_copy_name_reply(&shm->zero_copy, channel, send);
    note_handover(shm, cell->reply.kind);
  } else if (bytes <= ring_inline_bytes(reader->ring)) {
    cell_fill(cell, send->payload, bytes);
  } else {
    /* The reader is polling the cell, so the cell is written all at once, after the payload. */
    struct location locations[2] = {0};
    if (frame_is_long(bytes) && shm_zero_copy_send(&shm->zero_copy, channel, send, locations)) {
      send->zero_copy_id = locations[0].kind == LOCATION_HEAP ? ZERO_COPY_ID_BIT | reader->sent : 0;
      ring_forget_reclaim(reader->ring.shared, reader->sent);
      cell->reply = locations[1];
    } else {
      bytes = send->frame.bytes = (uint32_t)size_min(bytes, FRAME_MAX_BYTES);
      if (!fill_slot(shm, send, locations) && !(block = fill_pool(shm, send, locations)))
        return false;
    }
    note_handover(shm, locations[0].kind);
    cell->location.kind = locations[0].kind;
    cell->location.area = locations[0].area;
    cell->location.offset = locations[0].offset;
  }
  cell->bytes = (uint32_t)bytes;
  cell->header = send->frame.header;
  shm_reader_publish(reader, block ? send->state.position : reader->segment->head, block);
  if (ring_take_wake_request(&reader->ring.shared->reader_wake_requests, &shm->reader_wakes))
    wake_peer(channel);
  return true;
}

static bool shm_zero_copy_done(struct channel *channel, uint64_t id) {
  struct shm_reader *reader = shm_of(channel)->reader;
  shm_reader_update(reader);
  note_handover(shm_of(channel), LOCATION_HEAP);
  return (int32_t)(reader->consumed - (uint32_t)id) > 0 ||
         wait_for(reader, &(struct outgoing_frame){0});
}

static void shm_reclaim(struct channel *channel, uint64_t id) {
  struct shm_channel *shm = shm_of(channel);
  if (id != ZERO_COPY_ALL) {
    /* The cell of a frame that was consumed long ago holds another by now. */
    if (shm->reader->sent - (uint32_t)id <= RING_CELLS)
      ring_reclaim(shm->reader->ring.shared, ring_cell_bit((uint32_t)id));
    return;
  }
  if (shm->can_send)
    ring_reclaim(shm->reader->ring.shared, UINT64_MAX);
  shm_zero_copy_reclaim(&shm->zero_copy);
}

/* ---- Receiving ---- */

/* Finds a payload that is not in its cell. Returns false if its memory is not mapped yet, or if the
 * cell is malformed. */
static bool locate(struct shm_channel *shm, const struct cell *cell, size_t bytes) {
  uint32_t kind = shm->location.kind = cell->location.kind;
  note_handover(shm, kind);
  if (shm_is_halted)
    return false;
  if (kind == LOCATION_HEAP)
    return shm_zero_copy_peek_reply(&shm->zero_copy, &shm->channel, cell) &&
           (shm->payload = shm_zero_copy_address(&shm->channel, cell->location, bytes));
  uint64_t offset = shm->location.offset = cell->location.offset;
  if (kind == LOCATION_POOL)
    shm->payload = shm_peer_address(shm->peer, &shm->channel, cell->location.area, offset, bytes);
  else if (kind != LOCATION_REPLY_BUFFER)
    shm->payload = slot_address(shm, kind == LOCATION_READERS_SLOT, offset, bytes);
  else if (!(shm->payload = shm_zero_copy_next_reply(&shm->zero_copy, bytes)))
    channel_reject(&shm->channel);
  return shm->payload != NULL;
}

static void shm_prefetch(const struct channel *channel) {
  const struct shm_channel *shm = CONTAINER_OF(channel, struct shm_channel, channel);
  if (!shm->incoming.shared)
    return;
  __builtin_prefetch(ring_cell(shm->incoming, shm->consumed));
  ring_prefetch(shm->incoming, shm->consumed, shm->payload_bytes);
}

static bool shm_peek(struct channel *channel, struct frame *frame) {
  struct shm_channel *shm = shm_of(channel);
  if (!shm->incoming.shared || shm->is_reclaimed)
    return false;
  /* A frame is often as long as the frame before it. */
  ring_prefetch(shm->incoming, shm->consumed, shm->payload_bytes);
  if (!ring_is_published(shm->incoming, shm->consumed)) {
    if (transport_wants_wake)
      ring_request_wake(&shm->incoming.shared->reader_wake_requests);
    return false;
  }
  const struct cell *cell = ring_cell(shm->incoming, shm->consumed);
  frame->header = cell->header;
  shm->payload_bytes = frame->bytes = cell->bytes;
  shm->payload = cell->payload;
  shm->location.kind = LOCATION_POOL;
  shm->zero_copy.reply_to_peeked.kind = LOCATION_POOL;
  if (!frame->bytes && cell->reply.kind == LOCATION_HEAP) {
    note_handover(shm, LOCATION_HEAP);
    return !shm_is_halted && shm_zero_copy_peek_reply(&shm->zero_copy, channel, cell);
  }
  /* The writer may be ahead, and then its next cells can be fetched meanwhile. A cell that it has
   * not written yet is usually still in this core's cache. */
  __builtin_prefetch(ring_cell(shm->incoming, shm->consumed + 1));
  __builtin_prefetch(ring_cell(shm->incoming, shm->consumed + 4));
  return frame->bytes <= ring_inline_bytes(shm->incoming) || locate(shm, cell, frame->bytes);
}

/* A reply can be written over the payload in its slot. With zero copy, it can be written straight
 * into the peer's output. */
static const void *shm_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  struct shm_channel *shm = shm_of(channel);
  if (reply && shm->can_send && frame_is_long(shm->payload_bytes)) {
    shm->is_slot_refilled = location_is_slot(shm->location.kind);
    if (shm->is_slot_refilled)
      reply->state.buffer = (void *)shm->payload;
    else
      shm_zero_copy_prepare_reply(&shm->zero_copy, channel, reply, shm->payload_bytes);
  }
  return shm->payload;
}

/* Empties the slot into `to` and refills it with the next payload in one pass, so that the second
 * copy runs while the first waits for the peer's cache lines. Messages that cross do this, and so
 * do the collectives that run in lockstep (collectives/topology.h). Returns false if it has done
 * nothing. */
static bool swap_slot(struct shm_channel *shm, void *to, bool is_nontemporal,
                      struct outgoing_frame *next) {
  char *slot = (char *)shm->payload;
  size_t bytes = shm->payload_bytes;
  size_t shared = next->frame.bytes;
  if (!shm->can_send || !location_is_slot(shm->location.kind) || !frame_is_long(shared) ||
      shared > bytes || bytes_overlap(to, bytes, next->payload, shared))
    return false;
  struct arena *suspended = library_suspend();
  reduce_swap(to, slot, next->payload, shared, is_nontemporal);
  memcpy((char *)to + shared, slot + shared, bytes - shared);
  library_resume(suspended);
  next->state.buffer = slot;
  shm->is_slot_refilled = true;
  return true;
}

static bool was_reclaimed(const struct shm_channel *shm) {
  return shm->location.kind == LOCATION_HEAP &&
         ring_was_reclaimed(shm->incoming.shared, shm->consumed);
}

/* A reclaimed message stays unfinished, until the news of its failure ends its receive. */
static bool is_withdrawn(const struct shm_channel *shm) {
  return shm->channel.kind == CHANNEL_P2P && was_reclaimed(shm);
}

static bool shm_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  struct shm_channel *shm = shm_of(channel);
  if (to == shm->payload || (next && swap_slot(shm, to, is_nontemporal, next)))
    return true;
  if (!is_withdrawn(shm))
    long_copy(to, shm->payload, shm->payload_bytes, is_nontemporal);
  return !is_withdrawn(shm);
}

static void take_over_slot(struct shm_channel *shm) {
  bool is_own = shm->location.kind == LOCATION_READERS_SLOT;
  struct slot slot = {is_own ? LOCATION_WRITERS_SLOT : LOCATION_READERS_SLOT,
                      (uint32_t)shm->payload_bytes, shm->location.offset};
  if (!shm->is_slot_refilled) {
    if (shm->slots && slots_need_probe(shm->slots))
      slots_probe(shm->slots, (char *)shm->payload, shm->payload_bytes);
    slots_keep(shm->slots, slot);
    return;
  }
  return_refilled_slot(shm);
  shm->refilled_slot = slot;
  shm->has_refilled_slot = true;
  shm->is_slot_refilled = false;
}

static bool shm_consume(struct channel *channel) {
  ASSERT_ARENA_LOCKED(channel->arena);
  struct shm_channel *shm = shm_of(channel);
  uint32_t kind = shm->location.kind;
  shm->zero_copy.reply_to_consumed = shm->zero_copy.reply_to_peeked;
  if (location_is_slot(kind)) {
    take_over_slot(shm);
  } else if (kind == LOCATION_REPLY_BUFFER) {
    shm->zero_copy.replies_received++;
  } else if (channel->kind != CHANNEL_P2P && was_reclaimed(shm)) {
    shm->is_reclaimed = true;
    return false;
  }
  note_handover(shm, kind);
  ring_consume(shm->incoming.shared, ++shm->consumed);
  if (ring_take_wake_request(&shm->incoming.shared->writer_wake_requests, &shm->writer_wakes))
    wake_peer(channel);
  return true;
}

static size_t shm_p2p_zero_copy_bytes(const struct channel *channel, const void *buffer,
                                      size_t bytes) {
  (void)channel;
  return shm_zero_copy_message_bytes(buffer, bytes);
}

const struct transport shm_transport = {
    .name = "shm",
    .connection_kind = CONNECTION_UNIX,
    .channel_size = sizeof(struct shm_channel),
    .link =
        {
            .frame_bytes = FRAME_MAX_BYTES,
            .max_window_bytes = 4 * MIB,
            .chunk_bytes = 64 * KIB,
            /* Ranks that take turns on a core should do as much as they can in each turn. */
            .oversubscribed_chunk_bytes = FRAME_MAX_BYTES,
            .cached_chunk_bytes = 64 * KIB,
            .nontemporal_bytes = 6 * MIB,
            .hop = 0.25,
            .frame = 0.06,
            .byte = 0.0001,
            .multicasts = true,
            .combines_recv_send = true,
        },
    .has_cheap_frames = true,
    .reaches = shm_reaches,
    .send = shm_send,
    .peek = shm_peek,
    .prefetch = shm_prefetch,
    .recv_view = shm_recv_view,
    .recv = shm_recv,
    .consume = shm_consume,
    .p2p_zero_copy_bytes = shm_p2p_zero_copy_bytes,
    .zero_copy_done = shm_zero_copy_done,
    .reclaim = shm_reclaim,
    .receive_packet = shm_receive_packet,
    .change_arena = shm_change_arena,
    .close = shm_close,
};
