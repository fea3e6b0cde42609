/* The memory of ecclMemAlloc: blocks in a few segments that peers can map.
 *
 * A segment lasts as long as the process and each is larger than all before it, so a peer maps one
 * once, its view never goes stale, and descriptors are few. Called with the library lock. */
#ifndef ECCL_MEMORY_HEAP_H
#define ECCL_MEMORY_HEAP_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define HEAP_SEGMENTS 64

ecclResult_t heap_allocate(size_t bytes, void **address, struct error *error);
ecclResult_t heap_free(void *address, struct error *error);

struct heap_location {
  uint32_t segment;
  int descriptor; /* of the segment */
  uint64_t offset;
};

/* False unless the bytes lie in one block that peers can see. */
bool heap_find(const void *address, size_t bytes, struct heap_location *location);

/* Puts the pages that hold these bytes beyond the peers' reach, with their contents. No other
 * thread may be using those pages. The block is ordinary memory from then on. */
void heap_unshare_pages(void *address, size_t bytes);

#endif
