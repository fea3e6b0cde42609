/* A segment is the shared memory that one rank sends from. It holds a ring of cells for each
 * reader, slots for each reader, and one bounce ring: a circular buffer of payloads. A payload in
 * the bounce ring is written once however many peers read it, and its pages are on the writer's
 * NUMA node.
 *
 * The memory comes from memfd_create and has no name, so nothing outlives the job and the size of
 * /dev/shm does not matter. It has ordinary pages, because huge pages under the slots gave no
 * steady gain.
 *
 * Only shm.c calls this. The structures are the writer's private state, and belong to the library
 * lock. */
#ifndef ECCL_TRANSPORT_SHM_SEGMENT_H
#define ECCL_TRANSPORT_SHM_SEGMENT_H

#include "base/list.h"
#include "memory/mapping.h"
#include "transport/shm/ring.h"

#define MAX_SLOTS_PER_READER 8

/* The writer's view of one reader. A position counts all bytes that have gone through the bounce
 * ring, so it never wraps. */
struct shm_reader {
  struct list link;
  struct ring *ring;
  int rank;
  uint32_t sent, consumed; /* numbers of frames; `consumed` may lag behind the ring's */
  uint64_t positions[RING_CELLS];
};

struct shm_segment {
  struct mapping mapping;
  int descriptor; /* open while some reader has yet to get it */
  int readers_missing;
  struct list readers;
  int slots_per_reader;
  size_t slots_offset, slot_bytes;
  size_t bounce_offset, bounce_bytes;
  uint64_t start_position; /* the position that is now at `bounce_offset` */
  uint64_t head;           /* the next position to fill */
  uint64_t free_until;
};

/* Returns NULL, with errno set, on failure. */
struct shm_segment *shm_segment_create(int readers, size_t window);
void shm_segment_destroy(struct shm_segment *segment);

/* The offsets of the ring and the slots that the next reader will get. */
size_t shm_segment_next_ring(const struct shm_segment *segment);
size_t shm_segment_next_slot(const struct shm_segment *segment, int index);
/* A page is placed on the NUMA node that touches it first. The writer must do so before the reader
 * starts to poll. */
void shm_segment_touch_next_ring(struct shm_segment *segment);
/* Call it once the reader has been sent the descriptor. */
void shm_segment_add_reader(struct shm_segment *segment, struct shm_reader *reader, int rank);

/* Reserves room in the bounce ring and returns NULL, or returns the reader that must first consume
 * a frame. `bytes` may be up to FRAME_MAX_BYTES plus a cache line. */
struct shm_reader *shm_segment_reserve(struct shm_segment *segment, size_t bytes,
                                       uint64_t *position);

/* The offset in the segment of the position that was reserved last. */
static inline size_t shm_segment_offset(const struct shm_segment *segment, uint64_t position) {
  return segment->bounce_offset + position - segment->start_position;
}

/* It reads the shared counter only when the ring seems full, since that costs a cache miss. */
static inline bool shm_reader_has_free_cell(struct shm_reader *reader) {
  if (reader->sent - reader->consumed == RING_CELLS)
    reader->consumed = ring_consumed(reader->ring);
  return reader->sent - reader->consumed < RING_CELLS;
}

/* Publishes the next cell, which keeps the bounce ring in use from `position` on until the reader
 * has consumed it. A frame without a payload there passes the segment's `head`. */
static inline void shm_reader_publish(struct shm_reader *reader, uint64_t position) {
  ring_publish(reader->ring, reader->sent);
  reader->positions[reader->sent++ % RING_CELLS] = position;
}

#endif
