/* The shared memory through which this process sends payloads, to any peer of any communicator. A
 * payload is written once however many peers read it, and its pages are on the writer's NUMA node.
 *
 * Payloads follow each other in the current block. A block counts the references to its payloads,
 * and is used again once it has none. So a late reader keeps only the blocks that it has yet to
 * read. The pool grows when no block is free. A channel keeps about its window there, and at worst
 * a block for each cell of its ring.
 *
 * Only the other files of shm/ call this. Its state belongs to the library lock. */
#ifndef ECCL_TRANSPORT_SHM_POOL_H
#define ECCL_TRANSPORT_SHM_POOL_H

#include "base/list.h"
#include "transport/transport.h"

/* Each segment has twice the blocks of the one before, so that peers map few of them. */
#define POOL_SEGMENTS 11
#define POOL_BLOCK_BYTES (FRAME_MAX_BYTES + 4 * KIB)

struct pool_block {
  char *memory;
  size_t offset; /* of `memory` in its segment */
  uint32_t segment;
  int descriptor; /* of the segment */

  /* For pool.c. */
  int references;
  uint32_t generation; /* counts the times that it has become free */
  struct list link;    /* among the free blocks */
};

/* Whether an allocation would have to take memory that is not in use yet. The caller should first
 * release what its readers have consumed. */
bool pool_would_grow(size_t bytes);
/* The caller gets one reference. `bytes` may be up to FRAME_MAX_BYTES plus two cache lines. Returns
 * false, with errno set, if the pool cannot grow. */
bool pool_allocate(size_t bytes, struct pool_extent *extent);
/* Takes another reference, unless the block has become free since the allocation. */
bool pool_retain(const struct pool_extent *extent);
void pool_release(struct pool_block *block);

/* Of the blocks that are not free. */
size_t pool_bytes_in_use(void);
/* Gives the kernel the pages of the blocks that have been free since the previous call. */
void pool_trim(void);
/* Unmaps all segments. The kernel keeps their memory for as long as a peer maps it. */
void pool_close(void);

#endif
