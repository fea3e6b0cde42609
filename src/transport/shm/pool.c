#include "transport/shm/pool.h"

#include "base/array.h"
#include "base/fork.h"
#include "base/lock.h"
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

static struct pool pools[MAX_ARENAS];
static int pool_count; /* the pools from this number on have not been used */

static struct {
  struct mapping mapping;
  int descriptor;
  struct pool_block *blocks;
} segments[POOL_SEGMENTS];
static uint32_t segment_count;
static struct list cold = LIST_INITIALIZER(cold); /* free blocks without pages */

static void forget_all(void) {
  pool_count = 0;
  segment_count = 0;
  list_init(&cold);
}

AFTER_FORK_IN_CHILD() {
  forget_all();
}

struct pool *pool_of(const struct arena *arena) {
  ASSERT_LOCKED();
  for (; pool_count <= arena_number(arena); pool_count++) {
    struct pool *pool = &pools[pool_count];
    *pool = (struct pool){LIST_INITIALIZER(pool->holders), .warm = LIST_INITIALIZER(pool->warm)};
  }
  return &pools[arena_number(arena)];
}

/* ---- Blocks ---- */

static bool add_segment(void) {
  uint32_t index = segment_count;
  errno = ENOMEM;
  if (index == POOL_SEGMENTS)
    return false;
  size_t count = (size_t)FIRST_SEGMENT_BLOCKS << index;
  struct mapping mapping;
  struct pool_block *blocks = calloc_apart(count, sizeof *blocks);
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
    list_append(&cold, &blocks[i].link);
  }
  segments[index].mapping = mapping;
  segments[index].descriptor = descriptor;
  segments[index].blocks = blocks;
  segment_count++;
  return true;
}

static struct pool_block *take_free_block(struct pool *pool) {
  if (pool->warm_count) {
    pool->least_warm_count = size_min(pool->least_warm_count, --pool->warm_count);
    return LIST_POP(&pool->warm, struct pool_block, link);
  }
  library_widen();
  if (list_empty(&cold) && !add_segment())
    return NULL;
  struct pool_block *block = LIST_POP(&cold, struct pool_block, link);
  block->pool = pool;
  return block;
}

static bool begin_block(struct pool *pool) {
  struct pool_block *block = take_free_block(pool);
  if (!block)
    return false;
  struct pool_block *previous = pool->current;
  block->references = 1;
  pool->current = block;
  pool->current_offset = FIRST_OFFSET;
  pool->blocks_in_use++;
  if (previous)
    pool_release(pool, previous);
  return true;
}

/* ---- Payloads ---- */

static bool fits_current_block(const struct pool *pool, size_t bytes) {
  return pool->current && pool->current_offset + bytes <= POOL_BLOCK_BYTES;
}

bool pool_would_grow(const struct pool *pool, size_t bytes) {
  return !fits_current_block(pool, bytes) && !pool->warm_count && pool->blocks_in_use >= MIN_BLOCKS;
}

bool pool_allocate(struct pool *pool, size_t bytes, struct pool_extent *extent) {
  ASSERT_ARENA_LOCKED(&arenas[pool - pools]);
  assert(FIRST_OFFSET + bytes <= POOL_BLOCK_BYTES);
  if (!fits_current_block(pool, bytes) && !begin_block(pool))
    return false;
  struct pool_block *block = pool->current;
  block->references++;
  *extent = (struct pool_extent){block, block->generation, (uint32_t)pool->current_offset};
  pool->current_offset += bytes;
  return true;
}

bool pool_retain(const struct pool *pool, const struct pool_extent *extent) {
  if (extent->block->pool != pool || extent->block->generation != extent->generation)
    return false;
  extent->block->references++;
  return true;
}

void pool_release(const struct pool *own, struct pool_block *block) {
  struct pool *pool = block->pool;
  if (pool != own)
    library_widen();
  ASSERT_ARENA_LOCKED(&arenas[pool - pools]);
  assert(block->references > 0);
  if (--block->references)
    return;
  block->generation++;
  list_append(&pool->warm, &block->link);
  pool->warm_count++;
  pool->blocks_in_use--;
}

/* ---- Giving memory back ---- */

void pools_visit(void (*visit)(struct pool *pool)) {
  for (int number = 0; number < pool_count; number++)
    visit(&pools[number]);
}

void pool_trim(struct pool *pool) {
  for (; pool->least_warm_count > MIN_BLOCKS; pool->least_warm_count--, pool->warm_count--) {
    struct pool_block *block = LIST_POP(&pool->warm, struct pool_block, link);
    pages_advise(block->memory, POOL_BLOCK_BYTES, MADV_REMOVE);
    block->pool = NULL;
    list_append(&cold, &block->link);
  }
  pool->least_warm_count = pool->warm_count;
}

void pools_close(void) {
  for (uint32_t i = 0; i < segment_count; i++) {
    mapping_close(&segments[i].mapping);
    descriptor_close(&segments[i].descriptor);
    free(segments[i].blocks);
  }
  forget_all();
}
