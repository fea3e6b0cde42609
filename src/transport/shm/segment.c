#include "transport/shm/segment.h"

#include "base/system.h"

#include <stdlib.h>
#include <string.h>

/* Slots help only while they stay in the cache. So their total size is fixed, and with many readers
 * each reader has few and small slots. */
#define ALL_SLOTS_BYTES (MAX_SLOTS_PER_READER * FRAME_MAX_BYTES)
#define MIN_SLOTS_PER_READER 2

struct shm_segment *shm_segment_create(int readers, size_t window) {
  struct shm_segment *segment = calloc(1, sizeof *segment);
  if (!segment)
    return NULL;
  segment->slots_per_reader =
      (int)size_max(MAX_SLOTS_PER_READER / (size_t)readers, MIN_SLOTS_PER_READER);
  size_t slots = (size_t)readers * (size_t)segment->slots_per_reader;
  /* Large buffers tend to start at a page boundary, and a copy is slower when its source and
   * destination have the same offset in their pages. So the slots start 2 KiB into a page. */
  segment->slots_offset = round_up((size_t)readers * sizeof(struct ring), page_bytes()) + 2 * KIB;
  /* A payload may start anywhere in its first cache line, hence the extra room here and below. */
  segment->slot_bytes =
      (size_min(ALL_SLOTS_BYTES / slots, FRAME_MAX_BYTES) / SHARING_DISTANCE + 1) *
      SHARING_DISTANCE;
  segment->bounce_offset =
      round_up(segment->slots_offset + slots * segment->slot_bytes, page_bytes());
  /* A payload is never split, which can waste up to a frame at the end of the bounce ring. */
  segment->free_until = segment->bounce_bytes = window + FRAME_MAX_BYTES + SHARING_DISTANCE;
  segment->readers_missing = readers;
  list_init(&segment->readers);
  segment->descriptor =
      descriptor_own(mapping_create(segment->bounce_offset + segment->bounce_bytes));
  if (segment->descriptor < 0 || !mapping_open(&segment->mapping, segment->descriptor, false)) {
    shm_segment_destroy(segment);
    return NULL;
  }
  return segment;
}

void shm_segment_destroy(struct shm_segment *segment) {
  mapping_close(&segment->mapping);
  descriptor_close(&segment->descriptor);
  free(segment);
}

size_t shm_segment_next_ring(const struct shm_segment *segment) {
  return (size_t)(segment->readers_missing - 1) * sizeof(struct ring);
}

size_t shm_segment_next_slot(const struct shm_segment *segment, int index) {
  int slot = (segment->readers_missing - 1) * segment->slots_per_reader + index;
  return segment->slots_offset + (size_t)slot * segment->slot_bytes;
}

void shm_segment_touch_next_ring(struct shm_segment *segment) {
  memset(segment->mapping.base + shm_segment_next_ring(segment), 0, sizeof(struct ring));
}

void shm_segment_add_reader(struct shm_segment *segment, struct shm_reader *reader, int rank) {
  reader->ring = (struct ring *)(void *)(segment->mapping.base + shm_segment_next_ring(segment));
  reader->rank = rank;
  list_append(&segment->readers, &reader->link);
  if (--segment->readers_missing == 0)
    descriptor_close(&segment->descriptor);
}

/* Frees the part of the bounce ring that all readers have consumed, and returns the reader that is
 * furthest behind. */
static struct shm_reader *reclaim(struct shm_segment *segment) {
  struct shm_reader *slowest = NULL;
  uint64_t oldest = segment->head;
  LIST_FOR_EACH(struct shm_reader, reader, &segment->readers, link) {
    if (reader->consumed != reader->sent)
      reader->consumed = ring_consumed(reader->ring);
    uint64_t position = reader->positions[reader->consumed % RING_CELLS];
    if (reader->consumed != reader->sent && position < oldest) {
      oldest = position;
      slowest = reader;
    }
  }
  segment->free_until = oldest + segment->bounce_bytes;
  return slowest;
}

struct shm_reader *shm_segment_reserve(struct shm_segment *segment, size_t bytes,
                                       uint64_t *position) {
  bytes = round_up(bytes, SHARING_DISTANCE);
  uint64_t end_position = segment->start_position + segment->bounce_bytes;
  bool wraps = segment->head + bytes > end_position;
  *position = wraps ? end_position : segment->head;
  if (*position + bytes > segment->free_until) {
    struct shm_reader *slowest = reclaim(segment);
    if (*position + bytes > segment->free_until)
      return slowest;
  }
  if (wraps)
    segment->start_position = end_position;
  segment->head = *position + bytes;
  return NULL;
}
