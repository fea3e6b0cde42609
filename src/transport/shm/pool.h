/* The shared memory through which this process sends payloads, to any peer of any communicator. A
 * payload is written once however many peers read it, and its pages are on the writer's NUMA node.
 *
 * Payloads follow each other in the current block. A block counts the references to its payloads,
 * and is used again once it has none. So a late reader keeps only the blocks that it has yet to
 * read. The pool grows when no block is free. A channel keeps about its window there, and at worst
 * a block for each cell of its ring.
 *
 * Each arena has a pool, which belongs to the arena's lock. The pools take their blocks from the
 * process's segments, for which they widen that lock. Only the other files of shm/ call this. */
#ifndef ECCL_TRANSPORT_SHM_POOL_H
#define ECCL_TRANSPORT_SHM_POOL_H

#include "base/list.h"
#include "transport/shm/store_choice.h"
#include "transport/transport.h"

/* Each segment has twice the blocks of the one before, so that peers map few of them. */
#define POOL_SEGMENTS 11
#define POOL_BLOCK_BYTES (FRAME_MAX_BYTES + 4 * KIB)

struct pool_block {
  _Alignas(SHARING_DISTANCE) char *memory;
  size_t offset; /* of `memory` in its segment */
  uint32_t segment;
  int descriptor; /* of the segment */

  /* For pool.c. */
  struct pool *pool; /* NULL while it has no pages */
  int references;
  uint32_t generation; /* counts the times that it has become free */
  struct list link;    /* among the free blocks */
};

struct pool {
  _Alignas(SHARING_DISTANCE) struct list holders; /* for segment.c: the readers that have blocks */
  struct store_choice stores;

  /* For pool.c. */
  struct pool_block *current; /* the pool has a reference to it */
  size_t current_offset;
  size_t blocks_in_use;
  /* Free blocks that have pages. They are used in turn, because the block that was freed last is
   * still in its reader's cache, which makes a write to it slower. */
  struct list warm;
  size_t warm_count, least_warm_count; /* the latter since the last trim */
};

/* Needs the library lock, or a widened one. */
struct pool *pool_of(const struct arena *arena);

/* Whether an allocation would have to take memory that is not in use yet. The caller should first
 * release what its readers have consumed. */
bool pool_would_grow(const struct pool *pool, size_t bytes);
/* The caller gets one reference. `bytes` may be up to FRAME_MAX_BYTES plus two cache lines. Returns
 * false, with errno set, if the pool cannot grow. */
bool pool_allocate(struct pool *pool, size_t bytes, struct pool_extent *extent);
/* Takes another reference, unless the block has become free since the allocation. */
bool pool_retain(const struct pool *pool, const struct pool_extent *extent);
/* `own` is the caller's pool. It is not the block's if the caller has changed its arena since. */
void pool_release(const struct pool *own, struct pool_block *block);

/* Of the blocks that are not free. */
static inline size_t pool_bytes_in_use(const struct pool *pool) {
  return pool->blocks_in_use * POOL_BLOCK_BYTES;
}

/* ---- For all pools, with the library lock ---- */

/* Calls `visit` for each pool that has been used. */
void pools_visit(void (*visit)(struct pool *pool));
/* Gives the kernel the pages of the blocks that have been free since the previous call. */
void pool_trim(struct pool *pool);
/* Unmaps all segments. The kernel keeps their memory for as long as a peer maps it. */
void pools_close(void);

#endif
