/* Frames through the sender's outbox. The link carries only the outbox's descriptor and wake-ups.
 * A communicator's collectives share one outbox among all peers; the other lanes have one for each
 * peer, so that a late peer holds up nobody else. */
#include "base/lock.h"
#include "transport/mailbox.h"
#include "transport/shm/outbox.h"

/* The label of PACKET_MEMORY. */
enum { OFFSET_OF_RING, OFFSET_OF_POOL };

struct shm_channel {
  struct channel channel;

  struct ring *incoming;
  uint32_t released;
  const char *peer_pool;
  size_t peer_pool_bytes;
  const void *payload; /* of the frame last peeked */
  size_t payload_bytes;
  struct mapping peer_mapping;

  struct outbox *outbox;
  struct outbox_reader reader; /* the peer; it has no ring until it has been sent the outbox */
};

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
  packet.label.words[OFFSET_OF_RING] =
      (uint64_t)((char *)outbox_next_ring(outbox) - outbox->mapping.base);
  packet.label.words[OFFSET_OF_POOL] = (uint64_t)(outbox->pool - outbox->mapping.base);
  if (!link_pass_descriptor(channel->link, &packet, outbox->descriptor))
    return false;
  outbox_add_reader(outbox, &shm->reader, channel->peer);
  return true;
}

static bool wait_for(struct outbox_reader *reader, struct parcel *parcel) {
  parcel->waits_for = reader->rank;
  if (transport_wants_wake && !atomic_load(&reader->ring->writer_sleeps)) {
    ring_request_wake(&reader->ring->writer_sleeps);
    /* A peer that is busy with something else reads its messages only when asked. */
    struct channel *channel = &CONTAINER_OF(reader, struct shm_channel, reader)->channel;
    if (channel->lane == LANE_MESSAGE)
      wake_peer(channel);
  }
  return false;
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

  struct outbox *outbox = shm->outbox;
  size_t bytes = parcel->frame.bytes;
  struct cell *cell = ring_cell(reader->ring, reader->sent);
  if (bytes <= CELL_INLINE_BYTES) {
    parcel->position = outbox->head;
    memcpy(cell->payload, parcel->payload, bytes);
  } else {
    if (!parcel->staged) {
      struct outbox_reader *laggard = outbox_reserve(outbox, bytes, &parcel->position);
      if (laggard)
        return wait_for(laggard, parcel);
      library_copy(outbox->pool + (parcel->position - outbox->lap), parcel->payload, bytes);
      parcel->staged = true;
    }
    cell->offset = parcel->position - outbox->lap;
  }
  cell->bytes = (uint32_t)bytes;
  cell->label = parcel->frame.label;
  ring_publish(reader->ring, reader->sent);
  reader->positions[reader->sent++ % WINDOW_FRAMES] = parcel->position;
  if (ring_take_wake_request(&reader->ring->reader_sleeps))
    wake_peer(channel);
  return true;
}

/* ---- Receiving ---- */

static bool shm_peek(struct channel *channel, struct frame *frame) {
  struct shm_channel *shm = shm_of(channel);
  if (!shm->incoming)
    return false;
  if (!ring_is_published(shm->incoming, shm->released)) {
    if (transport_wants_wake)
      ring_request_wake(&shm->incoming->reader_sleeps);
    return false;
  }
  const struct cell *cell = ring_cell(shm->incoming, shm->released);
  *frame = (struct frame){cell->label, cell->bytes};
  shm->payload_bytes = frame->bytes;
  shm->payload = cell->payload;
  if (frame->bytes > CELL_INLINE_BYTES) {
    uint64_t offset = cell->offset;
    if (offset > shm->peer_pool_bytes || frame->bytes > shm->peer_pool_bytes - offset) {
      channel_reject(channel);
      return false;
    }
    shm->payload = shm->peer_pool + offset;
  }
  return true;
}

static const void *shm_borrow(struct channel *channel) {
  return shm_of(channel)->payload;
}

static bool shm_copy_out(struct channel *channel, void *to) {
  library_copy(to, shm_of(channel)->payload, shm_of(channel)->payload_bytes);
  return true;
}

static void shm_release(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  ring_release(shm->incoming, ++shm->released);
  if (ring_take_wake_request(&shm->incoming->writer_sleeps))
    wake_peer(channel);
}

static void map_peer_outbox(struct shm_channel *shm, const struct delivery *delivery) {
  uint64_t ring = delivery->packet.label.words[OFFSET_OF_RING];
  uint64_t pool = delivery->packet.label.words[OFFSET_OF_POOL];
  struct mapping *mapping = &shm->peer_mapping;
  if (!mapping->base && !mapping_open(mapping, delivery->descriptor)) {
    channel_break(&shm->channel, "cannot map the shared memory of");
  } else if (shm->incoming || pool > mapping->bytes || ring > pool ||
             ring + sizeof(struct ring) > pool || ring % sizeof(struct ring)) {
    channel_reject(&shm->channel);
  } else {
    shm->incoming = (struct ring *)(void *)(mapping->base + ring);
    shm->peer_pool = mapping->base + pool;
    shm->peer_pool_bytes = mapping->bytes - pool;
  }
}

/* A wake-up has done its work by arriving. */
static void shm_deliver(struct channel *channel, struct delivery *delivery) {
  if (delivery->packet.kind == PACKET_MEMORY)
    map_peer_outbox(shm_of(channel), delivery);
  delivery_free(delivery);
}

/* The kernel keeps the memory for as long as the other side maps it. */
static void shm_close(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  mapping_close(&shm->peer_mapping);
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
    .copy_out = shm_copy_out,
    .release = shm_release,
    .deliver = shm_deliver,
    .close = shm_close,
};
