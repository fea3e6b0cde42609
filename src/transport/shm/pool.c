#include "transport/shm/pool.h"

#include "base/fork.h"
#include "base/system.h"
#include "memory/mapping.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define FIRST_SEGMENT_BLOCKS 32
/* Finding what readers have consumed costs cache misses, so it is put off until this many blocks
 * are full. They are never trimmed. */
#define MIN_BLOCKS 4
/* Large buffers tend to start at a page boundary, and a copy is slower when its source and
 * destination have the same offset in their pages. So a block's first payload starts here. */
#define FIRST_OFFSET (2 * KIB)

#define POOL_INITIALIZER                                                                           \
  { .warm = LIST_INITIALIZER(pool.warm), .cold = LIST_INITIALIZER(pool.cold) }

static struct pool {
  struct {
    struct mapping mapping;
    int descriptor;
    struct pool_block *blocks;
  } segments[POOL_SEGMENTS];
  uint32_t segment_count;

  struct pool_block *current; /* the pool has a reference to it */
  size_t current_offset;
  size_t blocks_in_use;

  /* Free blocks; only the warm ones have pages. They are used in turn, because the block that was
   * freed last is still in its reader's cache, which makes a write to it slower. */
  struct list warm, cold;
  size_t warm_count, least_warm_count; /* the latter since the last trim */
} pool = POOL_INITIALIZER;

AFTER_FORK_IN_CHILD() {
  pool = (struct pool)POOL_INITIALIZER;
}

static bool add_segment(void) {
  uint32_t index = pool.segment_count;
  errno = ENOMEM;
  if (index == POOL_SEGMENTS)
    return false;
  size_t count = (size_t)FIRST_SEGMENT_BLOCKS << index;
  struct mapping mapping;
  struct pool_block *blocks = calloc(count, sizeof *blocks);
  int descriptor = blocks ? descriptor_own(mapping_create(count * POOL_BLOCK_BYTES)) : -1;
  if (descriptor < 0 || !mapping_open(&mapping, descriptor, false)) {
    descriptor_close(&descriptor);
    free(blocks);
    return false;
  }
  mapping_keep_local(&mapping);
  for (size_t i = 0; i < count; i++) {
    size_t offset = i * POOL_BLOCK_BYTES;
    blocks[i] = (struct pool_block){mapping.base + offset, offset, index, .descriptor = descriptor};
    list_append(&pool.cold, &blocks[i].link);
  }
  pool.segments[index].mapping = mapping;
  pool.segments[index].descriptor = descriptor;
  pool.segments[index].blocks = blocks;
  pool.segment_count++;
  return true;
}

static bool fits_current_block(size_t bytes) {
  return pool.current && pool.current_offset + bytes <= POOL_BLOCK_BYTES;
}

static bool begin_block(void) {
  if (!pool.warm_count && list_empty(&pool.cold) && !add_segment())
    return false;
  struct pool_block *previous = pool.current;
  pool.current = LIST_POP(pool.warm_count ? &pool.warm : &pool.cold, struct pool_block, link);
  pool.warm_count -= pool.warm_count > 0;
  pool.least_warm_count = size_min(pool.least_warm_count, pool.warm_count);
  pool.current->references = 1;
  pool.current_offset = FIRST_OFFSET;
  pool.blocks_in_use++;
  if (previous)
    pool_release(previous);
  return true;
}

bool pool_would_grow(size_t bytes) {
  return !fits_current_block(bytes) && !pool.warm_count && pool.blocks_in_use >= MIN_BLOCKS;
}

bool pool_allocate(size_t bytes, struct pool_extent *extent) {
  assert(FIRST_OFFSET + bytes <= POOL_BLOCK_BYTES);
  if (!fits_current_block(bytes) && !begin_block())
    return false;
  pool.current->references++;
  *extent =
      (struct pool_extent){pool.current, pool.current->generation, (uint32_t)pool.current_offset};
  pool.current_offset += bytes;
  return true;
}

bool pool_retain(const struct pool_extent *extent) {
  bool is_intact = extent->block->generation == extent->generation;
  extent->block->references += is_intact;
  return is_intact;
}

void pool_release(struct pool_block *block) {
  assert(block->references > 0);
  if (--block->references)
    return;
  block->generation++;
  list_append(&pool.warm, &block->link);
  pool.warm_count++;
  pool.blocks_in_use--;
}

size_t pool_bytes_in_use(void) {
  return pool.blocks_in_use * POOL_BLOCK_BYTES;
}

void pool_trim(void) {
  for (; pool.least_warm_count > MIN_BLOCKS; pool.least_warm_count--, pool.warm_count--) {
    struct pool_block *block = LIST_POP(&pool.warm, struct pool_block, link);
    pages_advise(block->memory, POOL_BLOCK_BYTES, MADV_REMOVE);
    list_append(&pool.cold, &block->link);
  }
  pool.least_warm_count = pool.warm_count;
}

void pool_close(void) {
  for (uint32_t i = 0; i < pool.segment_count; i++) {
    mapping_close(&pool.segments[i].mapping);
    descriptor_close(&pool.segments[i].descriptor);
    free(pool.segments[i].blocks);
  }
  pool = (struct pool)POOL_INITIALIZER;
}
