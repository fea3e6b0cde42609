#include "transport/shm/peer.h"

#include "base/array.h"
#include "base/lock.h"

struct shm_peer *shm_peer_of(struct connection *connection) {
  if (!connection->shm && (connection->shm = calloc(1, sizeof *connection->shm)))
    connection->shm->connection = connection;
  return connection->shm;
}

struct slots *shm_peer_slots(struct shm_peer *peer, const struct arena *arena) {
  struct slots **link = &peer->slots;
  while (*link && (*link)->arena != arena)
    link = &(*link)->next;
  if (!*link && (*link = calloc_apart(1, sizeof **link)))
    (*link)->arena = arena;
  return *link;
}

void shm_peer_free(struct shm_peer *peer) {
  if (!peer)
    return;
  for (struct peer_area *area = peer->areas; area < peer->areas + AREAS; area++) {
    mapping_close(&area->mapping);
    if (area->unmapped)
      receive_buffer_free(area->unmapped);
  }
  mapping_close(&peer->own_slots);
  for (struct slots *slots; (slots = peer->slots); free(slots)) {
    peer->slots = slots->next;
    slots_close(slots);
  }
  free(peer);
}

/* ---- Sending ---- */

bool shm_peer_send_area(struct shm_peer *peer, uint32_t area, int descriptor) {
  library_widen();
  if (peer->has_sent[area])
    return true;
  struct packet packet = {.kind = PACKET_MEMORY, .header.words[MEMORY_AREA] = area};
  return peer->has_sent[area] = connection_pass_descriptor(peer->connection, &packet, descriptor);
}

/* A failure is no error, since the pool can carry any payload. */
static bool share_slots(struct shm_peer *peer) {
  struct mapping mapping = {0};
  int descriptor = descriptor_own(mapping_create(slots_memory_bytes()));
  if (descriptor >= 0 && mapping_open(&mapping, descriptor, false) &&
      shm_peer_share(peer, AREA_SLOTS, descriptor))
    peer->own_slots = mapping;
  else
    mapping_close(&mapping);
  descriptor_close(&descriptor);
  return peer->own_slots.base != NULL;
}

bool shm_peer_create_slot(struct shm_peer *peer, struct slots *slots) {
  library_widen();
  if (peer->own_slot_count == MAX_SLOTS_IN_MEMORY || (!peer->own_slots.base && !share_slots(peer)))
    return false;
  slots_create(slots, peer->own_slot_count++);
  return true;
}

/* ---- Receiving ---- */

static bool map_area(struct peer_area *area) {
  if (!mapping_open(&area->mapping, area->unmapped->descriptor, false))
    return false;
  receive_buffer_free(area->unmapped);
  area->unmapped = NULL;
  return true;
}

void shm_peer_receive_area(struct connection *connection, struct receive_buffer *buffer) {
  uint64_t index = buffer->packet.header.words[MEMORY_AREA];
  struct shm_peer *peer = shm_peer_of(connection);
  struct peer_area *area = peer && index < AREAS ? &peer->areas[index] : NULL;
  if (area && !area->mapping.base && !area->unmapped) {
    area->unmapped = buffer;
    map_area(area);
    return;
  }
  if (peer)
    connection_close(connection, PEER_LOST);
  else
    connection_fail_with_errno(connection, "cannot allocate the state of a peer");
  receive_buffer_free(buffer);
}

char *shm_peer_map_and_find(struct shm_peer *peer, const struct channel *channel, uint32_t area,
                            uint64_t offset, size_t bytes) {
  struct peer_area *found = area < AREAS ? &peer->areas[area] : NULL;
  if (found && found->unmapped)
    library_widen();
  if (found && found->unmapped && !map_area(found))
    channel_break(channel, "cannot map the shared memory of");
  if (found && !found->mapping.base)
    return NULL;
  char *address = found ? mapping_at(&found->mapping, offset, bytes) : NULL;
  if (!address)
    channel_reject(channel);
  return address;
}
