/* Nameless memory that can be shared by passing its descriptor. */
#ifndef ECCL_MEMORY_MAPPING_H
#define ECCL_MEMORY_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapping {
  char *base;
  size_t bytes;
};

/* These set errno when they fail. */

/* The descriptor of memory whose size can never change, or -1. */
int mapping_create(size_t bytes);
/* A forked child has the mapping only if it `is_inherited`. */
bool mapping_open(struct mapping *mapping, int descriptor, bool is_inherited);
void mapping_close(struct mapping *mapping);

/* NULL unless all of the bytes are inside. */
static inline char *mapping_at(const struct mapping *mapping, uint64_t offset, size_t bytes) {
  return offset <= mapping->bytes && bytes <= mapping->bytes - offset ? mapping->base + offset
                                                                      : NULL;
}

size_t page_bytes(void);

#endif
