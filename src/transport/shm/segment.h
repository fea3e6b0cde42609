/* An outbox is nameless memory that one rank writes and its readers map: a ring for each reader,
 * slots for each reader, then a pool of payloads, which is used round and round. A payload is
 * written once however many read it, and its pages sit on the writer's NUMA node. */
#ifndef ECCL_TRANSPORT_SHM_SEGMENT_H
#define ECCL_TRANSPORT_SHM_SEGMENT_H

#include "base/list.h"
#include "memory/mapping.h"
#include "transport/shm/ring.h"

#define MAX_SLOTS_PER_READER 8

/* The writer's view of one reader. Positions count all bytes that have gone through the pool. */
struct shm_reader {
  struct list link;
  struct ring *ring;
  int rank;
  uint32_t sent, consumed; /* `released` as last read */
  uint64_t positions[WINDOW_FRAMES];
};

struct shm_segment {
  struct mapping mapping;
  int descriptor; /* open while some reader has yet to get it */
  int readers_missing;
  struct list readers;
  int slots_per_reader;
  size_t slots_offset, slot_bytes;
  size_t bounce_offset, bounce_bytes;
  uint64_t start_position; /* the position of the pool's start */
  uint64_t head;           /* the next position to fill */
  uint64_t free_until;
};

struct shm_segment *shm_segment_create(int readers, size_t window);
void shm_segment_destroy(struct shm_segment *segment);

/* The offsets of the ring and the slots that the next reader will get. */
size_t shm_segment_next_ring(const struct shm_segment *segment);
size_t shm_segment_next_slot(const struct shm_segment *segment, int index);
/* Pages lie on the node that touches them first, and the reader polls ahead of the writer. */
void shm_segment_touch_next_ring(struct shm_segment *segment);
/* Call it once the reader has been sent the descriptor. */
void shm_segment_add_reader(struct shm_segment *segment, struct shm_reader *reader, int rank);

/* Finds room for a payload and returns NULL, or returns the reader that is in the way. */
struct shm_reader *shm_segment_reserve(struct shm_segment *segment, size_t bytes,
                                       uint64_t *position);

#endif
