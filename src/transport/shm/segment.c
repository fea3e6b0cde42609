#include "transport/shm/segment.h"

#include "base/array.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/system.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct list closed_readers = LIST_INITIALIZER(closed_readers);

AFTER_FORK_IN_CHILD() {
  list_init(&closed_readers);
}

/* ---- Segments ---- */

static void drop_segment(struct shm_segment *segment) {
  if (--segment->references)
    return;
  mapping_close(&segment->mapping);
  free(segment);
}

struct shm_segment *shm_segment_create(int readers, size_t cell_bytes, size_t window) {
  struct shm_segment *segment = calloc_apart(1, sizeof *segment);
  if (!segment)
    return NULL;
  segment->references = 1;
  segment->readers_missing = segment->reader_count = readers;
  segment->cell_bytes = cell_bytes;
  segment->room = segment->window = (uint32_t)window;
  list_init(&segment->readers);
  segment->descriptor = descriptor_own(mapping_create((size_t)readers * ring_bytes(cell_bytes)));
  if (segment->descriptor < 0 || !mapping_open(&segment->mapping, segment->descriptor, false)) {
    shm_segment_close(segment);
    return NULL;
  }
  mapping_keep_local(&segment->mapping);
  return segment;
}

void shm_segment_close(struct shm_segment *segment) {
  descriptor_close(&segment->descriptor);
  drop_segment(segment);
}

size_t shm_segment_next_ring(const struct shm_segment *segment) {
  return (size_t)(segment->readers_missing - 1) * ring_bytes(segment->cell_bytes);
}

void shm_segment_touch_next_ring(struct shm_segment *segment) {
  memset(segment->mapping.base + shm_segment_next_ring(segment), 0,
         ring_bytes(segment->cell_bytes));
}

struct shm_reader *shm_reader_create(struct shm_segment *segment, struct channel *channel) {
  struct shm_reader *reader = calloc_apart(1, sizeof *reader);
  if (!reader)
    return NULL;
  reader->segment = segment;
  reader->channel = channel;
  list_init(&reader->holder_link);
  list_append(&segment->readers, &reader->link);
  segment->references++;
  shm_reader_find_pool(reader);
  return reader;
}

void shm_reader_find_pool(struct shm_reader *reader) {
  reader->pool = pool_of(reader->channel->arena);
  if (reader->block_count)
    list_move(&reader->pool->holders, &reader->holder_link);
}

void shm_segment_add_reader(struct shm_segment *segment, struct shm_reader *reader) {
  void *ring = segment->mapping.base + shm_segment_next_ring(segment);
  reader->ring = (struct ring_view){ring, segment->cell_bytes};
  if (--segment->readers_missing == 0)
    descriptor_close(&segment->descriptor);
}

/* ---- Frames ---- */

static void release_until(struct shm_reader *reader, uint32_t consumed) {
  for (uint32_t number = reader->consumed; reader->block_count && number != consumed; number++) {
    struct pool_block *block = reader->blocks[number % RING_CELLS];
    if (!block)
      continue;
    pool_release(reader->pool, block);
    if (--reader->block_count == 0)
      list_remove(&reader->holder_link);
  }
  reader->consumed = consumed;
}

void shm_reader_update(struct shm_reader *reader) {
  if (reader->consumed == reader->sent)
    return;
  uint32_t consumed = ring_consumed(reader->ring.shared);
  /* The peer writes this number, so it is checked before it serves as an index. */
  if (consumed - reader->consumed <= reader->sent - reader->consumed)
    release_until(reader, consumed);
}

/* Finds how much of the window is free, and returns the reader that is furthest behind. */
static struct shm_reader *update_window(struct shm_segment *segment) {
  struct shm_reader *slowest = NULL;
  uint32_t used = 0;
  LIST_FOR_EACH(struct shm_reader, reader, &segment->readers, link) {
    shm_reader_update(reader);
    uint32_t behind = segment->head - reader->positions[reader->consumed % RING_CELLS];
    if (reader->consumed != reader->sent && behind > used) {
      used = behind;
      slowest = reader;
    }
  }
  segment->room = segment->window - used;
  return slowest;
}

struct shm_reader *shm_segment_reserve(struct shm_segment *segment, size_t bytes,
                                       uint32_t *position) {
  assert(bytes <= segment->window);
  if (bytes > segment->room) {
    struct shm_reader *slowest = update_window(segment);
    if (bytes > segment->room)
      return slowest;
  }
  *position = segment->head;
  segment->head += (uint32_t)bytes;
  segment->room -= (uint32_t)bytes;
  return NULL;
}

void shm_reader_hold_block(struct shm_reader *reader) {
  if (reader->block_count++ == 0)
    list_append(&reader->pool->holders, &reader->holder_link);
}

void shm_readers_release_consumed(struct pool *pool) {
  LIST_FOR_EACH(struct shm_reader, reader, &pool->holders, holder_link) {
    shm_reader_update(reader);
  }
}

/* ---- Closed readers ---- */

static void free_reader(struct shm_reader *reader) {
  release_until(reader, reader->sent);
  list_remove(&reader->link);
  drop_segment(reader->segment);
  free(reader);
}

static void take_slots_back(const struct shm_reader *reader) {
  for (uint32_t number = reader->consumed; reader->slots && number != reader->sent; number++) {
    const struct cell *cell = ring_cell(reader->ring, number);
    if (cell->bytes > ring_inline_bytes(reader->ring) && location_is_slot(cell->location.kind))
      slots_keep(reader->slots,
                 (struct slot){cell->location.kind, .offset = cell->location.offset});
  }
}

static void free_if_done(struct shm_reader *reader) {
  /* The flag is read first, so that the number of consumed frames is final. */
  bool is_gone = reader->consumed != reader->sent && ring_is_closed(reader->ring.shared);
  shm_reader_update(reader);
  if (!is_gone && reader->consumed != reader->sent)
    return;
  take_slots_back(reader);
  free_reader(reader);
}

void shm_reader_close(struct shm_reader *reader, uint64_t process, struct slots *slots) {
  reader->channel = NULL;
  reader->process = process;
  reader->slots = slots;
  list_move(&closed_readers, &reader->link);
  free_if_done(reader);
}

void shm_readers_free_done(struct pool *pool) {
  if (!list_empty(&closed_readers))
    library_widen();
  LIST_FOR_EACH(struct shm_reader, reader, &closed_readers, link) {
    if (reader->pool == pool)
      free_if_done(reader);
  }
}

void shm_readers_forget_ended(bool (*has_ended)(uint64_t process)) {
  LIST_FOR_EACH(struct shm_reader, reader, &closed_readers, link) {
    if (has_ended(reader->process))
      free_reader(reader);
  }
}

void shm_readers_forget_slots(const struct slots *slots) {
  LIST_FOR_EACH(struct shm_reader, reader, &closed_readers, link) {
    if (reader->slots == slots)
      reader->slots = NULL;
  }
}

void shm_readers_free(void) {
  LIST_FOR_EACH(struct shm_reader, reader, &closed_readers, link) {
    free_reader(reader);
  }
}
