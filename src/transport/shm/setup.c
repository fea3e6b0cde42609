#include "transport/shm/setup.h"

#include "base/lock.h"
#include "net/process.h"

/* With more ranks than this on a host, cells are short. */
#define MAX_RANKS_WITH_LONG_CELLS 32

bool shm_is_halted;

static bool find_peer(struct shm_channel *shm) {
  shm->peer = shm_peer_of(shm->channel.connection);
  shm->slots = shm->peer ? shm_peer_slots(shm->peer, shm->channel.arena) : NULL;
  if (!shm->slots) {
    shm->uses_slots = false;
    peer_table_fail_no_memory(shm->channel.table);
  }
  return shm->slots != NULL;
}

void shm_change_arena(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  if (shm->peer)
    find_peer(shm);
  if (shm->reader)
    shm_reader_find_pool(shm->reader);
}

/* ---- This rank's segment ---- */

static struct shm_segment *create_segment(const struct channel *channel) {
  const struct peer_table *table = channel->table;
  int local_ranks = 0;
  for (int rank = 0; rank < table->size; rank++)
    local_ranks += !peer_table_is_remote(table, rank);
  /* One frame more than plans rely on lets a sender copy while the receiver does. */
  return shm_segment_create(channel_shares_window(channel) ? local_ranks - 1 : 1,
                            local_ranks > MAX_RANKS_WITH_LONG_CELLS ? SHORT_CELL_BYTES
                                                                    : LONG_CELL_BYTES,
                            channel->window_bytes + FRAME_MAX_BYTES + SHARING_DISTANCE);
}

static struct shm_segment **collective_segment(const struct channel *channel) {
  return &channel->table->collective_segments[channel_kind_stripe(channel->kind)];
}

static bool create_reader(struct shm_channel *shm) {
  struct channel *channel = &shm->channel;
  struct shm_segment *own = NULL;
  struct shm_segment **segment =
      channel_shares_window(channel) ? collective_segment(channel) : &own;
  if ((*segment || (*segment = create_segment(channel))) &&
      (shm->reader = shm_reader_create(*segment, channel)))
    return true;
  channel_break(channel, "cannot create shared memory for");
  if (own)
    shm_segment_close(own);
  return false;
}

__attribute__((cold)) bool shm_share_segment(struct shm_channel *shm) {
  struct channel *channel = &shm->channel;
  library_widen();
  if (!find_peer(shm) || (!shm->reader && !create_reader(shm)))
    return false;
  struct shm_segment *segment = shm->reader->segment;
  struct packet packet = channel_packet(channel, PACKET_MEMORY);
  packet.header.words[MEMORY_AREA] = AREA_RINGS;
  packet.header.words[MEMORY_RING_OFFSET] = shm_segment_next_ring(segment);
  packet.header.words[MEMORY_HAS_SHORT_CELLS] = segment->cell_bytes == SHORT_CELL_BYTES;
  shm_segment_touch_next_ring(segment);
  if (!connection_pass_descriptor(channel->connection, &packet, segment->descriptor))
    return false;
  shm_segment_add_reader(segment, shm->reader);
  /* Ranks on different NUMA nodes use no slots, so that each writes only to its own node. */
  const struct peer_table *table = channel->table;
  shm->uses_slots = table->infos[channel->peer].host.numa_node == table->info.host.numa_node;
  return shm->can_send = true;
}

/* ---- The peer's segment ---- */

/* The ring that a PACKET_MEMORY names in its segment; NULL in `shared` if there is no such ring. */
static struct ring_view find_ring(const struct mapping *segment, const struct packet *packet) {
  size_t cell_bytes =
      packet->header.words[MEMORY_HAS_SHORT_CELLS] ? SHORT_CELL_BYTES : LONG_CELL_BYTES;
  uint64_t offset = packet->header.words[MEMORY_RING_OFFSET];
  void *ring =
      offset % SHARING_DISTANCE ? NULL : mapping_at(segment, offset, ring_bytes(cell_bytes));
  return (struct ring_view){ring, cell_bytes};
}

/* Returns false if the packet is malformed. */
static bool map_peer_segment(struct shm_channel *shm, const struct receive_buffer *buffer) {
  if (shm->peer_mapping.base)
    return false;
  if (!find_peer(shm))
    return true;
  if (!mapping_open(&shm->peer_mapping, buffer->descriptor, false)) {
    channel_break(&shm->channel, "cannot map the shared memory of");
    return true;
  }
  shm->incoming = find_ring(&shm->peer_mapping, &buffer->packet);
  return shm->incoming.shared != NULL;
}

/* A PACKET_WAKE needs no handling: its arrival has woken the process. */
bool shm_receive_packet(struct channel *channel, struct receive_buffer *buffer) {
  if (buffer->packet.kind == PACKET_MEMORY && !map_peer_segment(shm_of(channel), buffer))
    return false;
  receive_buffer_free(buffer);
  return true;
}

/* ---- Closing ---- */

void shm_close(struct channel *channel) {
  struct shm_channel *shm = shm_of(channel);
  if (shm->incoming.shared)
    ring_close(shm->incoming.shared);
  mapping_close(&shm->peer_mapping);
  return_refilled_slot(shm);
  if (shm->reader && !channel_shares_window(channel))
    shm_segment_close(shm->reader->segment);
  if (shm->reader)
    shm_reader_close(shm->reader, channel->connection->process, shm->slots);
  if (channel_shares_window(channel) && *collective_segment(channel)) {
    shm_segment_close(*collective_segment(channel));
    *collective_segment(channel) = NULL;
  }
}

/* ---- For transport/dispatch.c ---- */

bool shm_receive_process_memory(struct connection *connection, struct receive_buffer *buffer) {
  if (buffer->packet.header.words[MEMORY_AREA] == AREA_RINGS)
    return false;
  shm_peer_receive_area(connection, buffer);
  return true;
}

void shm_refuse_ring(const struct receive_buffer *buffer) {
  struct mapping segment;
  if (!mapping_open(&segment, buffer->descriptor, false))
    return;
  struct ring_view ring = find_ring(&segment, &buffer->packet);
  if (ring.shared)
    ring_close(ring.shared);
  mapping_close(&segment);
}

void shm_on_connection_freed(struct connection *connection) {
  for (struct slots *slots = connection->shm ? connection->shm->slots : NULL; slots;
       slots = slots->next)
    shm_readers_forget_slots(slots);
  shm_peer_free(connection->shm);
}

void shm_trim(void) {
  pools_visit(shm_readers_free_done);
  pools_visit(shm_readers_release_consumed);
  shm_readers_forget_ended(process_local_peer_has_ended);
  pools_visit(pool_trim);
}

void shm_halt(void) {
  shm_is_halted = true;
}

void shm_shut_down(void) {
  shm_readers_free();
  pools_close();
}
