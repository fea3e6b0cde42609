/* Frames through the sender's outbox. The link carries only the outbox's descriptor and wake-ups.
 * A communicator's collectives share one outbox among all peers; the other lanes have one for each
 * peer, so that a late peer holds up nobody else.
 *
 * A payload for one peer goes into a slot if one is at hand. A slot belongs to whoever read it
 * last, who has it in its cache: so an exchange moves each line between cores once, where the pool
 * would move it there and back. Ranks on different NUMA nodes have no slots, so that each writes
 * only to its own node. */
#include "base/lock.h"
#include "reduce/reduce.h"
#include "transport/shm/loans.h"
#include "transport/shm/outbox.h"

/* With the number of the frame, this makes a loan's name. */
#define LOAN (UINT64_C(1) << 32)

struct slot {
  uint32_t place;
  uint32_t bytes; /* of the payload that this rank read there */
  uint64_t offset;
};

struct shm_channel {
  struct channel channel;

  struct ring *incoming;
  uint32_t released;
  bool is_recalled;
  const void *payload; /* of the frame last peeked */
  size_t payload_bytes;
  struct location location;
  struct mapping peer_mapping;

  struct outbox *outbox;
  struct outbox_reader reader; /* the peer; it has no ring until it has been sent the outbox */
  uint32_t sent_when_asked;
  int slot_count;
  struct slot slots[2 * MOST_SLOTS_PER_READER]; /* at hand; the last is the warmest */

  struct loans loans;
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

static bool shm_reaches(const struct card *a, const struct card *b) {
  return a->host.memory == b->host.memory;
}

static void wake_peer(const struct channel *channel) {
  struct packet wake = channel_packet(channel, PACKET_WAKE);
  link_post(channel->link, &wake, NULL);
}

static void keep_slot(struct shm_channel *shm, struct slot slot) {
  if (shm->slot_count < (int)ARRAY_LENGTH(shm->slots))
    shm->slots[shm->slot_count++] = slot;
}

static char *address_of(const struct shm_channel *shm, bool is_own, uint64_t offset, size_t bytes) {
  if (!is_own)
    return mapping_at(&shm->peer_mapping, offset, bytes);
  return shm->outbox ? mapping_at(&shm->outbox->mapping, offset, bytes) : NULL;
}

/* ---- Sending ---- */

static struct outbox *find_outbox(struct channel *channel) {
  struct mailbox *mailbox = channel->mailbox;
  if (channel->lane != LANE_COLLECTIVE)
    return outbox_create(1, transport_window(2));
  if (!mailbox->collective_outbox) {
    int readers = 0;
    for (int rank = 0; rank < mailbox->size; rank++)
      readers += rank != mailbox->rank && shm_reaches(&mailbox->card, &mailbox->cards[rank]);
    mailbox->collective_outbox = outbox_create(readers, transport_window(mailbox->size));
  }
  return mailbox->collective_outbox;
}

__attribute__((cold)) static bool share_outbox(struct shm_channel *shm) {
  struct channel *channel = &shm->channel;
  if (!shm->outbox && !(shm->outbox = find_outbox(channel))) {
    channel_break(channel, "cannot create shared memory for");
    return false;
  }
  struct outbox *outbox = shm->outbox;
  struct packet packet = channel_packet(channel, PACKET_MEMORY);
  packet.label.words[MEMORY_RING_OFFSET] = outbox_next_ring(outbox);
  outbox_touch_next_ring(outbox);
  if (!link_pass_descriptor(channel->link, &packet, outbox->descriptor))
    return false;
  const struct mailbox *mailbox = channel->mailbox;
  bool is_near = mailbox->cards[channel->peer].host.numa_node == mailbox->card.host.numa_node;
  for (int i = 0; is_near && i < outbox->slots_per_reader; i++)
    keep_slot(shm, (struct slot){PLACE_WRITERS_SLOT, .offset = outbox_next_slot(outbox, i)});
  outbox_add_reader(outbox, &shm->reader, channel->peer);
  return true;
}

static bool wait_for(struct outbox_reader *reader, struct parcel *parcel) {
  parcel->waits_for = reader->rank;
  if (!transport_wants_wake)
    return false;
  bool is_new = !ring_has_wake_request(&reader->ring->writer_sleeps);
  if (is_new)
    ring_request_wake(&reader->ring->writer_sleeps);
  /* A peer that is busy with something else reads its messages only when asked. The flag alone may
   * be left from a time when the peer had just emptied the ring. */
  struct shm_channel *shm = CONTAINER_OF(reader, struct shm_channel, reader);
  if (shm->channel.lane == LANE_MESSAGE && (is_new || shm->sent_when_asked != reader->sent))
    wake_peer(&shm->channel);
  shm->sent_when_asked = reader->sent;
  return false;
}

/* From about this length memcpy uses an instruction that is faster, on some processors many times,
 * between addresses that lie alike in their cache lines. */
static size_t skew_of(const struct parcel *parcel) {
  return parcel->frame.bytes > 2 * KIB ? (uintptr_t)parcel->payload % CACHE_LINE : 0;
}

/* A payload that is written already lies in the last. For any other, one that held as many bytes is
 * best: what lies beyond a shorter payload is in the peer's cache. */
static struct slot take_slot(struct shm_channel *shm, const struct parcel *parcel) {
  int last = --shm->slot_count;
  int index = last;
  while (!parcel->is_written && index >= 0 && shm->slots[index].bytes != parcel->frame.bytes)
    index--;
  struct slot slot = shm->slots[index < 0 ? last : index];
  for (; index >= 0 && index < last; index++)
    shm->slots[index] = shm->slots[index + 1];
  return slot;
}

static bool fill_slot(struct shm_channel *shm, const struct parcel *parcel, struct location *slot) {
  size_t bytes = parcel->frame.bytes;
  bool suits = shm->slot_count && !parcel->is_for_several && bytes >= slot_threshold &&
               skew_of(parcel) + bytes <= shm->outbox->slot_bytes;
  if (!suits && !parcel->is_written)
    return false;
  struct slot taken = take_slot(shm, parcel);
  *slot = (struct location){taken.place, .offset = taken.offset};
  if (!parcel->is_written)
    slot->offset += skew_of(parcel) - slot->offset % CACHE_LINE;
  char *address = address_of(shm, slot->place == PLACE_WRITERS_SLOT, slot->offset, bytes);
  if (address && !parcel->is_written)
    library_copy(address, parcel->payload, bytes);
  return address != NULL;
}

static bool fill_pool(struct outbox *outbox, struct parcel *parcel, struct location *location) {
  if (!parcel->is_pooled) {
    struct outbox_reader *laggard =
        outbox_reserve(outbox, skew_of(parcel) + parcel->frame.bytes, &parcel->position);
    if (laggard)
      return wait_for(laggard, parcel);
  }
  *location = (struct location){PLACE_POOL, .offset = outbox->pool_offset + parcel->position -
                                                      outbox->lap + skew_of(parcel)};
  if (!parcel->is_pooled)
    library_copy(outbox->mapping.base + location->offset, parcel->payload, parcel->frame.bytes);
  parcel->is_pooled = true;
  return true;
}

static bool shm_send(struct channel *channel, struct parcel *parcel) {
  struct shm_channel *shm = shm_of(channel);
  struct outbox_reader *reader = &shm->reader;
  if (!reader->ring && !share_outbox(shm))
    return false;
  if (reader->sent - reader->released == WINDOW_FRAMES) {
    reader->released = ring_released(reader->ring);
    if (reader->sent - reader->released == WINDOW_FRAMES)
      return wait_for(reader, parcel);
  }

  size_t bytes = parcel->frame.bytes;
  struct cell *cell = ring_cell(reader->ring, reader->sent);
  if (!parcel->is_pooled)
    parcel->position = shm->outbox->head;
  if (bytes <= CELL_INLINE_BYTES) {
    cell_fill(cell, parcel->payload, bytes);
  } else {
    /* The reader is polling the cell, so it is written in one go, after the payload. */
    struct location locations[2] = {0};
    if (library_is_bulk(bytes) && loans_send(&shm->loans, channel, parcel, locations)) {
      parcel->loan = locations[0].place == PLACE_LOAN ? LOAN | reader->sent : 0;
      cell->location.segment = locations[0].segment;
      cell->answer = locations[1];
    } else if (!fill_slot(shm, parcel, locations) && !fill_pool(shm->outbox, parcel, locations)) {
      return false;
    }
    cell->location.place = locations[0].place;
    cell->location.offset = locations[0].offset;
  }
  cell->bytes = (uint32_t)bytes;
  cell->label = parcel->frame.label;
  ring_publish(reader->ring, reader->sent);
  reader->positions[reader->sent++ % WINDOW_FRAMES] = parcel->position;
  if (ring_take_wake_request(&reader->ring->reader_sleeps))
    wake_peer(channel);
  return true;
}

static bool shm_is_returned(struct channel *channel, uint64_t loan) {
  struct outbox_reader *reader = &shm_of(channel)->reader;
  reader->released = ring_released(reader->ring);
  return (int32_t)(reader->released - (uint32_t)loan) > 0 || wait_for(reader, &(struct parcel){0});
}

static void shm_recall(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  if (shm->reader.ring)
    ring_recall(shm->reader.ring);
  loans_recall(&shm->loans);
}

/* ---- Receiving ---- */

static bool locate(struct shm_channel *shm, const struct cell *cell, size_t bytes) {
  uint32_t place = shm->location.place = cell->location.place;
  if (place == PLACE_LOAN)
    return (shm->payload = loans_borrow(&shm->loans, &shm->channel, cell, bytes)) != NULL;
  bool is_own = place == PLACE_READERS_SLOT;
  shm->location.offset = cell->location.offset;
  if (place == PLACE_ANSWERED)
    shm->payload = loans_next_answer(&shm->loans, bytes);
  else
    shm->payload = address_of(shm, is_own, shm->location.offset, bytes);
  if (!shm->payload)
    channel_reject(&shm->channel);
  return shm->payload != NULL;
}

static bool shm_peek(struct channel *channel, struct frame *frame) {
  struct shm_channel *shm = shm_of(channel);
  if (!shm->incoming || shm->is_recalled)
    return false;
  /* A frame is often as long as the last. */
  ring_prefetch(shm->incoming, shm->released, shm->payload_bytes);
  if (!ring_is_published(shm->incoming, shm->released)) {
    if (transport_wants_wake)
      ring_request_wake(&shm->incoming->reader_sleeps);
    return false;
  }
  const struct cell *cell = ring_cell(shm->incoming, shm->released);
  frame->label = cell->label;
  shm->payload_bytes = frame->bytes = cell->bytes;
  shm->payload = cell->payload;
  shm->location.place = PLACE_POOL;
  shm->loans.answer_to = NULL;
  /* A long frame is often followed by another, whose cell can travel meanwhile. */
  if (library_is_bulk(frame->bytes))
    __builtin_prefetch(ring_cell(shm->incoming, shm->released + 1));
  return frame->bytes <= CELL_INLINE_BYTES || locate(shm, cell, frame->bytes);
}

static const void *shm_borrow(struct channel *channel) {
  return shm_of(channel)->payload;
}

static bool is_slot(uint32_t place) {
  return place == PLACE_WRITERS_SLOT || place == PLACE_READERS_SLOT;
}

/* A slot that has just been released is the next to be sent. */
static void *shm_answer_place(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  if (!shm->reader.ring || !library_is_bulk(shm->payload_bytes))
    return NULL;
  return is_slot(shm->location.place) ? (void *)shm->payload : shm->loans.answer_to;
}

static bool shm_copy_out(struct channel *channel, void *to) {
  if (to != shm_of(channel)->payload)
    library_copy(to, shm_of(channel)->payload, shm_of(channel)->payload_bytes);
  return true;
}

static bool shm_swap(struct channel *channel, void *to, struct parcel *next, bool bypasses_cache) {
  struct shm_channel *shm = shm_of(channel);
  char *slot = (char *)shm->payload;
  size_t bytes = shm->payload_bytes;
  size_t shared = next->frame.bytes;
  if (!shm->reader.ring || !is_slot(shm->location.place) || !library_is_bulk(shared) ||
      shared > bytes || bytes_overlap(to, bytes, next->payload, shared))
    return false;
  library_unlock();
  reduce_swap(to, slot, next->payload, shared, bypasses_cache);
  memcpy((char *)to + shared, slot + shared, bytes - shared);
  library_lock();
  next->is_written = true;
  return true;
}

static bool shm_release(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  uint32_t place = shm->location.place;
  shm->loans.answer_owed = shm->loans.answer_to;
  if (is_slot(place)) {
    uint32_t seen_from_here = place == PLACE_WRITERS_SLOT ? PLACE_READERS_SLOT : PLACE_WRITERS_SLOT;
    keep_slot(shm,
              (struct slot){seen_from_here, (uint32_t)shm->payload_bytes, shm->location.offset});
  } else if (place == PLACE_ANSWERED) {
    shm->loans.answered++;
  } else if (place == PLACE_LOAN && ring_was_recalled(shm->incoming)) {
    shm->is_recalled = true;
    return false;
  }
  ring_release(shm->incoming, ++shm->released);
  if (ring_take_wake_request(&shm->incoming->writer_sleeps))
    wake_peer(channel);
  return true;
}

static void map_peer_outbox(struct shm_channel *shm, const struct delivery *delivery) {
  uint64_t ring = delivery->packet.label.words[MEMORY_RING_OFFSET];
  struct mapping *mapping = &shm->peer_mapping;
  if (!mapping->base && !mapping_open(mapping, delivery->descriptor, false))
    channel_break(&shm->channel, "cannot map the shared memory of");
  else if (shm->incoming || ring % sizeof(struct ring) ||
           !(shm->incoming = (void *)mapping_at(mapping, ring, sizeof(struct ring))))
    channel_reject(&shm->channel);
}

/* A wake-up has done its work by arriving. */
static void shm_deliver(struct channel *channel, struct delivery *delivery) {
  if (delivery->packet.kind == PACKET_MEMORY && delivery->packet.label.words[MEMORY_IS_SEGMENT])
    loans_map(&shm_of(channel)->loans, channel, delivery);
  else if (delivery->packet.kind == PACKET_MEMORY)
    map_peer_outbox(shm_of(channel), delivery);
  delivery_free(delivery);
}

/* The kernel keeps the memory for as long as the other side maps it. */
static void shm_close(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  mapping_close(&shm->peer_mapping);
  loans_close(&shm->loans);
  struct outbox **outbox =
      channel->lane == LANE_COLLECTIVE ? &channel->mailbox->collective_outbox : &shm->outbox;
  if (*outbox)
    outbox_destroy(*outbox);
  *outbox = NULL;
}

const struct transport shm_transport = {
    .name = "shm",
    .link_kind = LINK_UNIX,
    .channel_size = sizeof(struct shm_channel),
    .reaches = shm_reaches,
    .send = shm_send,
    .peek = shm_peek,
    .borrow = shm_borrow,
    .answer_place = shm_answer_place,
    .copy_out = shm_copy_out,
    .swap = shm_swap,
    .release = shm_release,
    .is_returned = shm_is_returned,
    .recall = shm_recall,
    .deliver = shm_deliver,
    .close = shm_close,
};
