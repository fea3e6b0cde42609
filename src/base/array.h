/* Arrays that grow. Any module may use this; it has no state. */
#ifndef ECCL_BASE_ARRAY_H
#define ECCL_BASE_ARRAY_H

#include <stdbool.h>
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

#endif
