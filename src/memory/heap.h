/* The heap behind ecclMemAlloc: blocks in a few shared-memory segments that peers on the host can
 * map. The API allocates and frees, and the shm transport looks buffers up in order to send them
 * without a copy. The library lock guards all state; any arena's lock will do for heap_find.
 *
 * A segment lasts as long as the process, so a peer maps it once and the mapping never goes stale.
 * Segments double in size, so they need few descriptors. */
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

/* Returns false unless all the bytes lie in one allocated block that is still shared. */
bool heap_find(const void *address, size_t bytes, struct heap_location *location);

/* Replaces the pages that hold these bytes with private copies, so that a stalled peer can no
 * longer write to them. No other thread may be using the pages. heap_find no longer finds the
 * block. */
void heap_unshare_pages(void *address, size_t bytes);

#endif
