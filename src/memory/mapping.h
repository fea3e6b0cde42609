/* Shared memory without a name (memfd), which another process maps after receiving the descriptor.
 * Used by the heap and the shm transport. The caller owns each mapping; there is no other state. */
#ifndef ECCL_MEMORY_MAPPING_H
#define ECCL_MEMORY_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapping {
  char *base;
  size_t bytes;
};

/* These functions set errno when they fail. */

/* Returns a descriptor, or -1. The size is sealed, so no process can cause a SIGBUS by shrinking
 * it. */
int mapping_create(size_t bytes);
/* Maps all of the memory. A forked child keeps the mapping only if `is_inherited`. */
bool mapping_open(struct mapping *mapping, int descriptor, bool is_inherited);
void mapping_close(struct mapping *mapping);
/* Keeps each page on the NUMA node that touches it first. The kernel's automatic balancing would
 * otherwise move it to its readers. A memory policy that the user has set holds instead. */
void mapping_keep_local(const struct mapping *mapping);

/* The address at `offset`, or NULL unless all `bytes` from there are inside the mapping. */
static inline char *mapping_at(const struct mapping *mapping, uint64_t offset, size_t bytes) {
  return offset <= mapping->bytes && bytes <= mapping->bytes - offset ? mapping->base + offset
                                                                      : NULL;
}

size_t page_bytes(void);

#endif
