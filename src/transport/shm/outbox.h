/* An outbox is nameless memory that one rank writes and its readers map: a ring for each reader,
 * slots for each reader, then a pool of payloads, which is used round and round. A payload is
 * written once however many read it, and its pages sit on the writer's NUMA node. */
#ifndef ECCL_TRANSPORT_SHM_OUTBOX_H
#define ECCL_TRANSPORT_SHM_OUTBOX_H

#include "base/list.h"
#include "memory/mapping.h"
#include "transport/shm/ring.h"

#define MOST_SLOTS_PER_READER 8

/* The writer's view of one reader. Positions count all bytes that have gone through the pool. */
struct outbox_reader {
  struct list link;
  struct ring *ring;
  int rank;
  uint32_t sent, released; /* `released` as last read */
  uint64_t positions[WINDOW_FRAMES];
};

struct outbox {
  struct mapping mapping;
  int descriptor; /* open while some reader has yet to get it */
  int readers_to_come;
  struct list readers;
  int slots_per_reader;
  size_t slots_offset, slot_bytes;
  size_t pool_offset, pool_bytes;
  uint64_t lap;  /* the position of the pool's start */
  uint64_t head; /* the next position to fill */
  uint64_t free_until;
};

struct outbox *outbox_create(int readers, size_t window);
void outbox_destroy(struct outbox *outbox);

/* The offsets of the ring and the slots that the next reader will get. */
size_t outbox_next_ring(const struct outbox *outbox);
size_t outbox_next_slot(const struct outbox *outbox, int index);
/* Pages lie on the node that touches them first, and the reader polls ahead of the writer. */
void outbox_touch_next_ring(struct outbox *outbox);
/* Call it once the reader has been sent the descriptor. */
void outbox_add_reader(struct outbox *outbox, struct outbox_reader *reader, int rank);

/* Finds room for a payload and returns NULL, or returns the reader that is in the way. */
struct outbox_reader *outbox_reserve(struct outbox *outbox, size_t bytes, uint64_t *position);

#endif
