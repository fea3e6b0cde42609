#include "transport/shm/outbox.h"

#include <stdlib.h>
#include <string.h>

/* Slots pay only while they stay in the cache, so with many readers each has few, and small ones.
 */
#define ALL_SLOTS_BYTES (MOST_SLOTS_PER_READER * FRAME_MAX_BYTES)
#define LEAST_SLOTS_PER_READER 2

struct outbox *outbox_create(int readers, size_t window) {
  struct outbox *outbox = calloc(1, sizeof *outbox);
  if (!outbox)
    return NULL;
  outbox->slots_per_reader =
      (int)size_max(MOST_SLOTS_PER_READER / (size_t)readers, LEAST_SLOTS_PER_READER);
  size_t slots = (size_t)readers * (size_t)outbox->slots_per_reader;
  /* Large buffers tend to start a page, and a copy between like places in two pages is slower. */
  outbox->slots_offset = round_up((size_t)readers * sizeof(struct ring), page_bytes()) + 2 * KIB;
  /* A payload may start anywhere in its first cache line, hence the extra room here and below. */
  outbox->slot_bytes = (size_min(ALL_SLOTS_BYTES / slots, FRAME_MAX_BYTES) / SHARING_DISTANCE + 1) *
                       SHARING_DISTANCE;
  outbox->pool_offset = round_up(outbox->slots_offset + slots * outbox->slot_bytes, page_bytes());
  /* A payload never wraps round, which can waste up to a frame at the end. */
  outbox->free_until = outbox->pool_bytes = window + FRAME_MAX_BYTES + SHARING_DISTANCE;
  outbox->readers_to_come = readers;
  list_init(&outbox->readers);
  outbox->descriptor = descriptor_own(mapping_create(outbox->pool_offset + outbox->pool_bytes));
  if (outbox->descriptor < 0 || !mapping_open(&outbox->mapping, outbox->descriptor, false)) {
    outbox_destroy(outbox);
    return NULL;
  }
  return outbox;
}

void outbox_destroy(struct outbox *outbox) {
  mapping_close(&outbox->mapping);
  descriptor_close(&outbox->descriptor);
  free(outbox);
}

size_t outbox_next_ring(const struct outbox *outbox) {
  return (size_t)(outbox->readers_to_come - 1) * sizeof(struct ring);
}

size_t outbox_next_slot(const struct outbox *outbox, int index) {
  int slot = (outbox->readers_to_come - 1) * outbox->slots_per_reader + index;
  return outbox->slots_offset + (size_t)slot * outbox->slot_bytes;
}

void outbox_touch_next_ring(struct outbox *outbox) {
  memset(outbox->mapping.base + outbox_next_ring(outbox), 0, sizeof(struct ring));
}

void outbox_add_reader(struct outbox *outbox, struct outbox_reader *reader, int rank) {
  reader->ring = (struct ring *)(void *)(outbox->mapping.base + outbox_next_ring(outbox));
  reader->rank = rank;
  list_append(&outbox->readers, &reader->link);
  if (--outbox->readers_to_come == 0)
    descriptor_close(&outbox->descriptor);
}

/* Takes back what all readers have released, and returns the one that is furthest behind. */
static struct outbox_reader *reclaim(struct outbox *outbox) {
  struct outbox_reader *laggard = NULL;
  uint64_t oldest = outbox->head;
  LIST_FOR_EACH(struct outbox_reader, reader, &outbox->readers, link) {
    if (reader->released != reader->sent)
      reader->released = ring_released(reader->ring);
    uint64_t position = reader->positions[reader->released % WINDOW_FRAMES];
    if (reader->released != reader->sent && position < oldest) {
      oldest = position;
      laggard = reader;
    }
  }
  outbox->free_until = oldest + outbox->pool_bytes;
  return laggard;
}

struct outbox_reader *outbox_reserve(struct outbox *outbox, size_t bytes, uint64_t *position) {
  bytes = round_up(bytes, SHARING_DISTANCE);
  uint64_t next_lap = outbox->lap + outbox->pool_bytes;
  bool wraps = outbox->head + bytes > next_lap;
  *position = wraps ? next_lap : outbox->head;
  if (*position + bytes > outbox->free_until) {
    struct outbox_reader *laggard = reclaim(outbox);
    if (*position + bytes > outbox->free_until)
      return laggard;
  }
  if (wraps)
    outbox->lap = next_lap;
  outbox->head = *position + bytes;
  return NULL;
}
