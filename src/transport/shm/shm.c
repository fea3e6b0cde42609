#include "transport/shm/shm.h"

#include "base/lock.h"
#include "base/nontemporal.h"
#include "reduce/reduce.h"
#include "transport/shm/segment.h"
#include "transport/shm/zero_copy.h"

/* A zero-copy id is the frame's number with this bit set, since an id must not be 0. */
#define ZERO_COPY_ID_BIT (UINT64_C(1) << 32)

/* Slots. A slot is a buffer for one payload, in the segment of either rank. It belongs to the rank
 * that read it last, which has it in its cache and uses it for its next send. An exchange therefore
 * moves each cache line between the cores once, where the bounce ring would move it there and back.
 *
 * Ranks on different NUMA nodes have no slots, so that each writes only to its own node. */
struct slot {
  uint32_t kind;  /* LOCATION_WRITERS_SLOT if it is in this rank's segment */
  uint32_t bytes; /* of the payload that this rank read there */
  uint64_t offset;
};

struct shm_channel {
  struct channel channel;

  struct ring *incoming;
  uint32_t consumed;
  bool is_reclaimed;
  const void *payload; /* of the frame that was last peeked */
  size_t payload_bytes;
  struct location location;
  struct mapping peer_mapping;

  struct shm_segment *segment;
  struct shm_reader reader; /* the peer; it has no ring until it has been sent the segment */
  uint32_t sent_at_last_wake;
  int slot_count;
  struct slot slots[2 * MAX_SLOTS_PER_READER]; /* owned by this rank, oldest first */

  struct shm_zero_copy zero_copy;
};

/* The shortest payload that uses a slot. An AMD core gives up a cache line when another core reads
 * it. Other cores keep a copy, and invalidating that copy costs a short payload more than the slot
 * saves. */
static size_t slot_threshold = 32 * KIB;

#ifdef __x86_64__
__attribute__((constructor)) static void choose_slot_threshold(void) {
  __builtin_cpu_init();
  if (__builtin_cpu_is("amd"))
    slot_threshold = 0;
}
#endif

static struct shm_channel *shm_of(struct channel *channel) {
  return CONTAINER_OF(channel, struct shm_channel, channel);
}

static bool shm_reaches(const struct peer_info *a, const struct peer_info *b) {
  return a->host.memory == b->host.memory;
}

static void wake_peer(const struct channel *channel) {
  struct packet wake = channel_packet(channel, PACKET_WAKE);
  connection_send(channel->connection, &wake, NULL);
}

static void keep_slot(struct shm_channel *shm, struct slot slot) {
  if (shm->slot_count < (int)ARRAY_LENGTH(shm->slots))
    shm->slots[shm->slot_count++] = slot;
}

static char *address_of(const struct shm_channel *shm, bool is_own, uint64_t offset, size_t bytes) {
  if (!is_own)
    return mapping_at(&shm->peer_mapping, offset, bytes);
  return shm->segment ? mapping_at(&shm->segment->mapping, offset, bytes) : NULL;
}

/* ---- Sending ---- */

static struct shm_segment *find_segment(struct channel *channel) {
  struct peer_table *table = channel->table;
  if (channel->kind != CHANNEL_COLLECTIVE)
    return shm_segment_create(1, channel->window_bytes);
  if (!table->collective_segment) {
    int readers = 0;
    for (int rank = 0; rank < table->size; rank++)
      readers += rank != table->rank && shm_reaches(&table->info, &table->infos[rank]);
    table->collective_segment = shm_segment_create(readers, channel->window_bytes);
  }
  return table->collective_segment;
}

/* Sends the segment to the peer. Returns false if that must be tried again later. */
__attribute__((cold)) static bool share_segment(struct shm_channel *shm) {
  struct channel *channel = &shm->channel;
  if (!shm->segment && !(shm->segment = find_segment(channel))) {
    channel_break(channel, "cannot create shared memory for");
    return false;
  }
  struct shm_segment *segment = shm->segment;
  struct packet packet = channel_packet(channel, PACKET_MEMORY);
  packet.header.words[MEMORY_RING_OFFSET] = shm_segment_next_ring(segment);
  shm_segment_touch_next_ring(segment);
  if (!connection_pass_descriptor(channel->connection, &packet, segment->descriptor))
    return false;
  const struct peer_table *table = channel->table;
  bool shares_numa_node = table->infos[channel->peer].host.numa_node == table->info.host.numa_node;
  for (int i = 0; shares_numa_node && i < segment->slots_per_reader; i++)
    keep_slot(shm,
              (struct slot){LOCATION_WRITERS_SLOT, .offset = shm_segment_next_slot(segment, i)});
  shm_segment_add_reader(segment, &shm->reader, channel->peer);
  return true;
}

/* Records that `reader` holds up the send, and returns false. */
static bool wait_for(struct shm_reader *reader, struct outgoing_frame *send) {
  send->waits_for = reader->rank;
  if (!transport_wants_wake)
    return false;
  bool is_new = !ring_has_wake_request(&reader->ring->writer_sleeps);
  if (is_new)
    ring_request_wake(&reader->ring->writer_sleeps);
  /* A peer with no receive posted reads its CHANNEL_P2P only when a packet asks it to. The flag
   * does not prove that the peer has been asked, because it may be left from a time when the peer
   * had just emptied the ring. */
  struct shm_channel *shm = CONTAINER_OF(reader, struct shm_channel, reader);
  if (shm->channel.kind == CHANNEL_P2P && (is_new || shm->sent_at_last_wake != reader->sent))
    wake_peer(&shm->channel);
  shm->sent_at_last_wake = reader->sent;
  return false;
}

/* Where a copy of the payload should start within its cache line. From about 2 KiB, memcpy uses an
 * instruction that is faster, on some processors many times faster, when the source and the
 * destination start at the same offset in their lines. */
static size_t misalignment_of(const struct outgoing_frame *send) {
  return send->frame.bytes > 2 * KIB ? (uintptr_t)send->payload % CACHE_LINE : 0;
}

/* A payload that already has its buffer is in the newest slot. For any other payload, the best slot
 * is the newest that last held as many bytes, because the lines beyond a shorter payload are still
 * in the peer's cache. */
static struct slot take_slot(struct shm_channel *shm, const struct outgoing_frame *send) {
  int last = --shm->slot_count;
  int index = last;
  while (!send->state.buffer && index >= 0 && shm->slots[index].bytes != send->frame.bytes)
    index--;
  struct slot slot = shm->slots[index < 0 ? last : index];
  for (; index >= 0 && index < last; index++)
    shm->slots[index] = shm->slots[index + 1];
  return slot;
}

static bool fill_slot(struct shm_channel *shm, const struct outgoing_frame *send,
                      struct location *slot) {
  size_t bytes = send->frame.bytes;
  bool is_suitable = shm->slot_count && !send->is_for_several && bytes >= slot_threshold &&
                     misalignment_of(send) + bytes <= shm->segment->slot_bytes;
  if (!is_suitable && !send->state.buffer)
    return false;
  struct slot taken = take_slot(shm, send);
  *slot = (struct location){taken.kind, .offset = taken.offset};
  if (!send->state.buffer)
    slot->offset += misalignment_of(send) - slot->offset % CACHE_LINE;
  char *address = address_of(shm, slot->kind == LOCATION_WRITERS_SLOT, slot->offset, bytes);
  if (address && !send->state.buffer)
    library_copy(address, send->payload, bytes);
  return address != NULL;
}

static bool fill_bounce_ring(struct shm_segment *segment, struct outgoing_frame *send,
                             struct location *location) {
  if (!send->state.is_copied) {
    struct shm_reader *slowest = shm_segment_reserve(
        segment, misalignment_of(send) + send->frame.bytes, &send->state.position);
    if (slowest)
      return wait_for(slowest, send);
  }
  size_t offset = shm_segment_offset(segment, send->state.position) + misalignment_of(send);
  *location = (struct location){LOCATION_BOUNCE_RING, .offset = offset};
  if (!send->state.is_copied)
    library_copy(segment->mapping.base + location->offset, send->payload, send->frame.bytes);
  send->state.is_copied = true;
  return true;
}

static bool shm_send(struct channel *channel, struct outgoing_frame *send) {
  struct shm_channel *shm = shm_of(channel);
  struct shm_reader *reader = &shm->reader;
  if (!reader->ring && !share_segment(shm))
    return false;
  if (!shm_reader_has_free_cell(reader))
    return wait_for(reader, send);

  size_t bytes = send->frame.bytes;
  struct cell *cell = ring_cell(reader->ring, reader->sent);
  if (!send->state.is_copied)
    send->state.position = shm->segment->head;
  if (bytes <= CELL_INLINE_BYTES) {
    cell_fill(cell, send->payload, bytes);
  } else {
    /* The reader is polling the cell, so the cell is written all at once, after the payload. */
    struct location locations[2] = {0};
    if (frame_is_long(bytes) && shm_zero_copy_send(&shm->zero_copy, channel, send, locations)) {
      send->zero_copy_id = locations[0].kind == LOCATION_HEAP ? ZERO_COPY_ID_BIT | reader->sent : 0;
      cell->location.heap_segment = locations[0].heap_segment;
      cell->reply = locations[1];
    } else if (!fill_slot(shm, send, locations) &&
               !fill_bounce_ring(shm->segment, send, locations)) {
      return false;
    }
    cell->location.kind = locations[0].kind;
    cell->location.offset = locations[0].offset;
  }
  cell->bytes = (uint32_t)bytes;
  cell->header = send->frame.header;
  shm_reader_publish(reader, send->state.position);
  if (ring_take_wake_request(&reader->ring->reader_sleeps))
    wake_peer(channel);
  return true;
}

static bool shm_zero_copy_done(struct channel *channel, uint64_t id) {
  struct shm_reader *reader = &shm_of(channel)->reader;
  reader->consumed = ring_consumed(reader->ring);
  return (int32_t)(reader->consumed - (uint32_t)id) > 0 ||
         wait_for(reader, &(struct outgoing_frame){0});
}

static void shm_reclaim(struct channel *channel, uint64_t id) {
  (void)id;
  assert(id == ZERO_COPY_ALL);
  struct shm_channel *shm = shm_of(channel);
  if (shm->reader.ring)
    ring_reclaim(shm->reader.ring);
  shm_zero_copy_reclaim(&shm->zero_copy);
}

/* ---- Receiving ---- */

/* Finds a payload that is not in its cell. Returns false if its memory is not mapped yet, or if the
 * cell is malformed. */
static bool locate(struct shm_channel *shm, const struct cell *cell, size_t bytes) {
  uint32_t kind = shm->location.kind = cell->location.kind;
  if (kind == LOCATION_HEAP)
    return (shm->payload = shm_zero_copy_view(&shm->zero_copy, &shm->channel, cell, bytes)) != NULL;
  bool is_own = kind == LOCATION_READERS_SLOT;
  shm->location.offset = cell->location.offset;
  if (kind == LOCATION_REPLY_BUFFER)
    shm->payload = shm_zero_copy_next_reply(&shm->zero_copy, bytes);
  else
    shm->payload = address_of(shm, is_own, shm->location.offset, bytes);
  if (!shm->payload)
    channel_reject(&shm->channel);
  return shm->payload != NULL;
}

static bool shm_peek(struct channel *channel, struct frame *frame) {
  struct shm_channel *shm = shm_of(channel);
  if (!shm->incoming || shm->is_reclaimed)
    return false;
  /* A frame is often as long as the frame before it. */
  ring_prefetch(shm->incoming, shm->consumed, shm->payload_bytes);
  if (!ring_is_published(shm->incoming, shm->consumed)) {
    if (transport_wants_wake)
      ring_request_wake(&shm->incoming->reader_sleeps);
    return false;
  }
  const struct cell *cell = ring_cell(shm->incoming, shm->consumed);
  frame->header = cell->header;
  shm->payload_bytes = frame->bytes = cell->bytes;
  shm->payload = cell->payload;
  shm->location.kind = LOCATION_BOUNCE_RING;
  shm->zero_copy.reply_to_peeked = NULL;
  /* A long frame is often followed by another, whose cell can be fetched meanwhile. */
  if (frame_is_long(frame->bytes))
    __builtin_prefetch(ring_cell(shm->incoming, shm->consumed + 1));
  return frame->bytes <= CELL_INLINE_BYTES || locate(shm, cell, frame->bytes);
}

static bool is_slot(uint32_t kind) {
  return kind == LOCATION_WRITERS_SLOT || kind == LOCATION_READERS_SLOT;
}

/* A reply can be written over the payload in its slot, because the slot that was consumed last is
 * the next to be sent. With zero copy, it can be written straight into the peer's output. */
static const void *shm_recv_view(struct channel *channel, struct outgoing_frame *reply) {
  struct shm_channel *shm = shm_of(channel);
  if (reply && shm->reader.ring && frame_is_long(shm->payload_bytes))
    reply->state.buffer =
        is_slot(shm->location.kind) ? (void *)shm->payload : shm->zero_copy.reply_to_peeked;
  return shm->payload;
}

/* Empties the slot into `to` and refills it with the next payload in one pass, so that the second
 * copy runs while the first waits for the peer's cache lines. Messages that cross do this, and so
 * do the collectives that run in lockstep (collectives/topology.h). It needs a slot that holds a
 * whole chunk, so it never happens between NUMA nodes, or in collectives of ten or more ranks.
 * Returns false if it has done nothing. */
static bool swap_slot(struct shm_channel *shm, void *to, bool is_nontemporal,
                      struct outgoing_frame *next) {
  char *slot = (char *)shm->payload;
  size_t bytes = shm->payload_bytes;
  size_t shared = next->frame.bytes;
  if (!shm->reader.ring || !is_slot(shm->location.kind) || !frame_is_long(shared) ||
      shared > bytes || bytes_overlap(to, bytes, next->payload, shared))
    return false;
  library_unlock();
  reduce_swap(to, slot, next->payload, shared, is_nontemporal);
  memcpy((char *)to + shared, slot + shared, bytes - shared);
  library_lock();
  next->state.buffer = slot;
  return true;
}

static bool shm_recv(struct channel *channel, void *to, bool is_nontemporal,
                     struct outgoing_frame *next) {
  struct shm_channel *shm = shm_of(channel);
  if (to == shm->payload || (next && swap_slot(shm, to, is_nontemporal, next)))
    return true;
  if (is_nontemporal)
    nontemporal_copy(to, shm->payload, shm->payload_bytes);
  else
    library_copy(to, shm->payload, shm->payload_bytes);
  return true;
}

static bool shm_consume(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  uint32_t kind = shm->location.kind;
  shm->zero_copy.reply_to_consumed = shm->zero_copy.reply_to_peeked;
  if (is_slot(kind)) {
    uint32_t seen_from_here =
        kind == LOCATION_WRITERS_SLOT ? LOCATION_READERS_SLOT : LOCATION_WRITERS_SLOT;
    keep_slot(shm,
              (struct slot){seen_from_here, (uint32_t)shm->payload_bytes, shm->location.offset});
  } else if (kind == LOCATION_REPLY_BUFFER) {
    shm->zero_copy.replies_received++;
  } else if (kind == LOCATION_HEAP && ring_was_reclaimed(shm->incoming)) {
    shm->is_reclaimed = true;
    return false;
  }
  ring_consume(shm->incoming, ++shm->consumed);
  if (ring_take_wake_request(&shm->incoming->writer_sleeps))
    wake_peer(channel);
  return true;
}

/* Returns false if the packet is malformed. */
static bool map_peer_segment(struct shm_channel *shm, const struct receive_buffer *buffer) {
  uint64_t ring = buffer->packet.header.words[MEMORY_RING_OFFSET];
  struct mapping *mapping = &shm->peer_mapping;
  if (!mapping->base && !mapping_open(mapping, buffer->descriptor, false)) {
    channel_break(&shm->channel, "cannot map the shared memory of");
    return true;
  }
  if (shm->incoming || ring % sizeof(struct ring))
    return false;
  shm->incoming = (void *)mapping_at(mapping, ring, sizeof(struct ring));
  return shm->incoming != NULL;
}

/* A PACKET_WAKE needs no handling: its arrival has woken the process. */
static bool shm_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  struct shm_channel *shm = shm_of(channel);
  if (buffer->packet.kind == PACKET_MEMORY &&
      !(buffer->packet.header.words[MEMORY_IS_HEAP]
            ? shm_zero_copy_map(&shm->zero_copy, channel, buffer)
            : map_peer_segment(shm, buffer)))
    return false;
  receive_buffer_free(buffer);
  return true;
}

/* Unread frames are not lost: the kernel keeps the memory for as long as the peer maps it. */
static void shm_close(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  mapping_close(&shm->peer_mapping);
  shm_zero_copy_close(&shm->zero_copy);
  struct shm_segment **segment =
      channel->kind == CHANNEL_COLLECTIVE ? &channel->table->collective_segment : &shm->segment;
  if (*segment)
    shm_segment_destroy(*segment);
  *segment = NULL;
}

const struct transport shm_transport = {
    .name = "shm",
    .connection_kind = CONNECTION_UNIX,
    .channel_size = sizeof(struct shm_channel),
    .link =
        {
            .frame_bytes = FRAME_MAX_BYTES,
            .max_window_bytes = 4 * MIB,
            /* A few chunks, and the buffers that they come from, should stay in a core's
             * second-level cache. A broadcast of 192 to 256 KiB is limited by the receiver's reads
             * from the sender's cache: other chunk sizes, and a copy with its own prefetches, gain
             * at most 3%. */
            .chunk_bytes = 64 * KIB,
            /* Ranks that take turns on a core should do as much as they can in each turn. */
            .oversubscribed_chunk_bytes = FRAME_MAX_BYTES,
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
    .recv_view = shm_recv_view,
    .recv = shm_recv,
    .consume = shm_consume,
    .zero_copy_done = shm_zero_copy_done,
    .reclaim = shm_reclaim,
    .receive_packet = shm_receive_packet,
    .close = shm_close,
};
