/* The memory that this process shares with one other process on its host, for all their
 * communicators. It is made of areas. A process sends an area's descriptor before the first frame
 * that lies there, and the receiver keeps it mapped for as long as their connection lasts.
 *
 * The other files of shm/ and transport/dispatch.c call this. The state hangs on the connection,
 * and belongs to the library lock. A function that changes it widens an arena's lock. */
#ifndef ECCL_TRANSPORT_SHM_PEER_H
#define ECCL_TRANSPORT_SHM_PEER_H

#include "memory/heap.h"
#include "memory/mapping.h"
#include "transport/channel.h"
#include "transport/shm/pool.h"
#include "transport/shm/slots.h"

enum shm_area {
  AREA_RINGS, /* a segment, which belongs to a channel and is not kept here; see shm/segment.h */
  AREA_SLOTS,
  AREA_POOL,                             /* plus the number of the pool's segment */
  AREA_HEAP = AREA_POOL + POOL_SEGMENTS, /* plus the number of the heap's segment */
  AREAS = AREA_HEAP + HEAP_SEGMENTS
};

/* The header of PACKET_MEMORY. The last two are only for AREA_RINGS. */
enum { MEMORY_AREA, MEMORY_RING_OFFSET, MEMORY_HAS_SHORT_CELLS };

struct shm_peer {
  struct connection *connection;
  struct slots *slots; /* a list for each arena */
  struct mapping own_slots;
  int own_slot_count;
  atomic_uint handovers; /* see shm.c */
  bool has_sent[AREAS];
  struct peer_area {
    struct mapping mapping;
    struct receive_buffer *unmapped; /* the area's packet, if it could not be mapped on arrival */
  } areas[AREAS];
};

/* These create the state on first use, and return NULL if memory runs out. */
struct shm_peer *shm_peer_of(struct connection *connection);
struct slots *shm_peer_slots(struct shm_peer *peer, const struct arena *arena);
/* Takes NULL too. */
void shm_peer_free(struct shm_peer *peer);

/* Takes over the PACKET_MEMORY of any area but AREA_RINGS. */
void shm_peer_receive_area(struct connection *connection, struct receive_buffer *buffer);

/* The rare parts of the three functions below, which are on the path of every frame. */
bool shm_peer_send_area(struct shm_peer *peer, uint32_t area, int descriptor);
bool shm_peer_create_slot(struct shm_peer *peer, struct slots *slots);
char *shm_peer_map_and_find(struct shm_peer *peer, const struct channel *channel, uint32_t area,
                            uint64_t offset, size_t bytes);

/* Sends the descriptor unless the peer has it. False means: try again later. */
static inline bool shm_peer_share(struct shm_peer *peer, uint32_t area, int descriptor) {
  return peer->has_sent[area] || shm_peer_send_area(peer, area, descriptor);
}

/* Whether the list has a slot, which it creates if it may. */
static inline bool shm_peer_has_slot(struct shm_peer *peer, struct slots *slots, int readers) {
  return slots->count || (peer->own_slot_count < MAX_SLOTS_IN_MEMORY &&
                          slots_may_create(slots, readers) && shm_peer_create_slot(peer, slots));
}

/* The address of bytes in an area of the peer. Returns NULL if the area has not arrived yet, or
 * after failing the channel's communicator. */
static inline char *shm_peer_address(struct shm_peer *peer, const struct channel *channel,
                                     uint32_t area, uint64_t offset, size_t bytes) {
  char *address = area < AREAS ? mapping_at(&peer->areas[area].mapping, offset, bytes) : NULL;
  return address ? address : shm_peer_map_and_find(peer, channel, area, offset, bytes);
}

#endif
