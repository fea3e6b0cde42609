/* Arrays that grow, and memory on cache lines of its own. Any module may use this; it has no
 * state. */
#ifndef ECCL_BASE_ARRAY_H
#define ECCL_BASE_ARRAY_H

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

/* Makes the array `items`, which is NULL or from malloc, hold at least `needed` elements, and
 * updates `capacity`, a size_t. Returns false, and changes nothing, if memory runs out. */
#define ARRAY_RESERVE(items, capacity, needed)                                                     \
  ((needed) <= (capacity) ||                                                                       \
   array_grow(&(items), &(capacity), needed, sizeof(__typeof__(*(items)))))

static inline bool array_grow(void *items_address, size_t *capacity, size_t needed,
                              size_t item_bytes) {
  void *items;
  memcpy(&items, items_address, sizeof items);
  if (!(items = reallocarray(items, 2 * needed, item_bytes)))
    return false;
  memcpy(items_address, &items, sizeof items);
  *capacity = 2 * needed;
  return true;
}

/* Like calloc, for state that one thread writes often while others work on neighbouring objects. */
static inline void *calloc_apart(size_t count, size_t item_bytes) {
  size_t bytes = round_up(count * item_bytes, SHARING_DISTANCE);
  void *memory = aligned_alloc(SHARING_DISTANCE, bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

#endif
