/* Frames through the sender's outbox. The link carries only the outbox's descriptor and wake-ups.
 * A communicator's collectives share one outbox among all peers; the other lanes have one for each
 * peer, so that a late peer holds up nobody else.
 *
 * A payload for one peer goes into a slot if one is at hand. A slot belongs to whoever read it
 * last, who has it in its cache: so an exchange moves each line between cores once, where the pool
 * would move it there and back. Ranks on different NUMA nodes have no slots, so that each writes
 * only to its own node. */
#include "base/lock.h"
#include "base/nontemporal.h"
#include "reduce/reduce.h"
#include "transport/shm/segment.h"
#include "transport/shm/zero_copy.h"

/* With the number of the frame, this makes a loan's name. */
#define ZERO_COPY_ID_BIT (UINT64_C(1) << 32)

struct slot {
  uint32_t kind;
  uint32_t bytes; /* of the payload that this rank read there */
  uint64_t offset;
};

struct shm_channel {
  struct channel channel;

  struct ring *incoming;
  uint32_t consumed;
  bool is_revoked;
  const void *payload; /* of the frame last peeked */
  size_t payload_bytes;
  struct location location;
  struct mapping peer_mapping;

  struct shm_segment *segment;
  struct shm_reader reader; /* the peer; it has no ring until it has been sent the outbox */
  uint32_t sent_at_last_wake;
  int slot_count;
  struct slot slots[2 * MAX_SLOTS_PER_READER]; /* at hand; the last is the warmest */

  struct shm_zero_copy zero_copy;
};

/* AMD's cores give a line away when another reads it. Others keep a copy, and taking that from them
 * costs a short payload more than the slot saves. */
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
  if (channel->channel_kind != CHANNEL_COLLECTIVE)
    return shm_segment_create(1, transport_window(2));
  if (!table->collective_segment) {
    int readers = 0;
    for (int rank = 0; rank < table->size; rank++)
      readers += rank != table->rank && shm_reaches(&table->info, &table->infos[rank]);
    table->collective_segment = shm_segment_create(readers, transport_window(table->size));
  }
  return table->collective_segment;
}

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

static bool wait_for(struct shm_reader *reader, struct send_request *send) {
  send->waits_for = reader->rank;
  if (!transport_wants_wake)
    return false;
  bool is_new = !ring_has_wake_request(&reader->ring->writer_sleeps);
  if (is_new)
    ring_request_wake(&reader->ring->writer_sleeps);
  /* A peer that is busy with something else reads its messages only when asked. The flag alone may
   * be left from a time when the peer had just emptied the ring. */
  struct shm_channel *shm = CONTAINER_OF(reader, struct shm_channel, reader);
  if (shm->channel.channel_kind == CHANNEL_P2P &&
      (is_new || shm->sent_at_last_wake != reader->sent))
    wake_peer(&shm->channel);
  shm->sent_at_last_wake = reader->sent;
  return false;
}

/* From about this length memcpy uses an instruction that is faster, on some processors many times,
 * between addresses that lie alike in their cache lines. */
static size_t misalignment_of(const struct send_request *send) {
  return send->frame.bytes > 2 * KIB ? (uintptr_t)send->payload % CACHE_LINE : 0;
}

/* A payload that is written already lies in the last. For any other, one that held as many bytes is
 * best: what lies beyond a shorter payload is in the peer's cache. */
static struct slot take_slot(struct shm_channel *shm, const struct send_request *send) {
  int last = --shm->slot_count;
  int index = last;
  while (!send->state.buffer && index >= 0 && shm->slots[index].bytes != send->frame.bytes)
    index--;
  struct slot slot = shm->slots[index < 0 ? last : index];
  for (; index >= 0 && index < last; index++)
    shm->slots[index] = shm->slots[index + 1];
  return slot;
}

static bool fill_slot(struct shm_channel *shm, const struct send_request *send,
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

static bool fill_bounce_ring(struct shm_segment *segment, struct send_request *send,
                             struct location *location) {
  if (!send->state.is_copied) {
    struct shm_reader *slowest = shm_segment_reserve(
        segment, misalignment_of(send) + send->frame.bytes, &send->state.position);
    if (slowest)
      return wait_for(slowest, send);
  }
  *location = (struct location){LOCATION_BOUNCE_RING,
                                .offset = segment->bounce_offset + send->state.position -
                                          segment->start_position + misalignment_of(send)};
  if (!send->state.is_copied)
    library_copy(segment->mapping.base + location->offset, send->payload, send->frame.bytes);
  send->state.is_copied = true;
  return true;
}

static bool shm_send(struct channel *channel, struct send_request *send) {
  struct shm_channel *shm = shm_of(channel);
  struct shm_reader *reader = &shm->reader;
  if (!reader->ring && !share_segment(shm))
    return false;
  if (reader->sent - reader->consumed == WINDOW_FRAMES) {
    reader->consumed = ring_consumed(reader->ring);
    if (reader->sent - reader->consumed == WINDOW_FRAMES)
      return wait_for(reader, send);
  }

  size_t bytes = send->frame.bytes;
  struct cell *cell = ring_cell(reader->ring, reader->sent);
  if (!send->state.is_copied)
    send->state.position = shm->segment->head;
  if (bytes <= CELL_INLINE_BYTES) {
    cell_fill(cell, send->payload, bytes);
  } else {
    /* The reader is polling the cell, so it is written in one go, after the payload. */
    struct location locations[2] = {0};
    if (library_should_unlock_for(bytes) &&
        shm_zero_copy_send(&shm->zero_copy, channel, send, locations)) {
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
  ring_publish(reader->ring, reader->sent);
  reader->positions[reader->sent++ % WINDOW_FRAMES] = send->state.position;
  if (ring_take_wake_request(&reader->ring->reader_sleeps))
    wake_peer(channel);
  return true;
}

static bool shm_zero_copy_done(struct channel *channel, uint64_t id) {
  struct shm_reader *reader = &shm_of(channel)->reader;
  reader->consumed = ring_consumed(reader->ring);
  return (int32_t)(reader->consumed - (uint32_t)id) > 0 ||
         wait_for(reader, &(struct send_request){0});
}

static void shm_revoke(struct channel *channel, uint64_t id) {
  (void)id;
  assert(id == ZERO_COPY_ALL);
  struct shm_channel *shm = shm_of(channel);
  if (shm->reader.ring)
    ring_revoke(shm->reader.ring);
  shm_zero_copy_revoke(&shm->zero_copy);
}

/* ---- Receiving ---- */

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
  if (!shm->incoming || shm->is_revoked)
    return false;
  /* A frame is often as long as the last. */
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
  /* A long frame is often followed by another, whose cell can travel meanwhile. */
  if (library_should_unlock_for(frame->bytes))
    __builtin_prefetch(ring_cell(shm->incoming, shm->consumed + 1));
  return frame->bytes <= CELL_INLINE_BYTES || locate(shm, cell, frame->bytes);
}

static bool is_slot(uint32_t kind) {
  return kind == LOCATION_WRITERS_SLOT || kind == LOCATION_READERS_SLOT;
}

/* A slot that has just been consumed is the next to be sent. */
static const void *shm_recv_view(struct channel *channel, struct send_request *reply) {
  struct shm_channel *shm = shm_of(channel);
  if (reply && shm->reader.ring && library_should_unlock_for(shm->payload_bytes))
    reply->state.buffer =
        is_slot(shm->location.kind) ? (void *)shm->payload : shm->zero_copy.reply_to_peeked;
  return shm->payload;
}

static bool swap_slot(struct shm_channel *shm, void *to, bool is_nontemporal,
                      struct send_request *next) {
  char *slot = (char *)shm->payload;
  size_t bytes = shm->payload_bytes;
  size_t shared = next->frame.bytes;
  if (!shm->reader.ring || !is_slot(shm->location.kind) || !library_should_unlock_for(shared) ||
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
                     struct send_request *next) {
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
  } else if (kind == LOCATION_HEAP && ring_was_revoked(shm->incoming)) {
    shm->is_revoked = true;
    return false;
  }
  ring_consume(shm->incoming, ++shm->consumed);
  if (ring_take_wake_request(&shm->incoming->writer_sleeps))
    wake_peer(channel);
  return true;
}

static void map_peer_segment(struct shm_channel *shm, const struct receive_buffer *buffer) {
  uint64_t ring = buffer->packet.header.words[MEMORY_RING_OFFSET];
  struct mapping *mapping = &shm->peer_mapping;
  if (!mapping->base && !mapping_open(mapping, buffer->descriptor, false))
    channel_break(&shm->channel, "cannot map the shared memory of");
  else if (shm->incoming || ring % sizeof(struct ring) ||
           !(shm->incoming = (void *)mapping_at(mapping, ring, sizeof(struct ring))))
    channel_reject(&shm->channel);
}

/* A wake-up has done its work by arriving. */
static void shm_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  if (buffer->packet.kind == PACKET_MEMORY && buffer->packet.header.words[MEMORY_IS_HEAP])
    shm_zero_copy_map(&shm_of(channel)->zero_copy, channel, buffer);
  else if (buffer->packet.kind == PACKET_MEMORY)
    map_peer_segment(shm_of(channel), buffer);
  receive_buffer_free(buffer);
}

/* The kernel keeps the memory for as long as the other side maps it. */
static void shm_close(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  mapping_close(&shm->peer_mapping);
  shm_zero_copy_close(&shm->zero_copy);
  struct shm_segment **segment = channel->channel_kind == CHANNEL_COLLECTIVE
                                     ? &channel->table->collective_segment
                                     : &shm->segment;
  if (*segment)
    shm_segment_destroy(*segment);
  *segment = NULL;
}

const struct transport shm_transport = {
    .name = "shm",
    .connection_kind = CONNECTION_UNIX,
    .channel_size = sizeof(struct shm_channel),
    .has_cheap_frames = true,
    .fuses_recv_send = true,
    .reaches = shm_reaches,
    .send = shm_send,
    .peek = shm_peek,
    .recv_view = shm_recv_view,
    .recv = shm_recv,
    .consume = shm_consume,
    .zero_copy_done = shm_zero_copy_done,
    .revoke = shm_revoke,
    .receive_packet = shm_receive_packet,
    .close = shm_close,
};
