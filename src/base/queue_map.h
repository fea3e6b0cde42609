/* A hash table of first-in, first-out queues, for any module. Every operation takes constant time,
 * however long a queue is. The links are intrusive, so an append cannot fail: if the table cannot
 * grow, it only gets slower. The map's owner does the locking. */
#ifndef ECCL_BASE_QUEUE_MAP_H
#define ECCL_BASE_QUEUE_MAP_H

#include "base/list.h"

#include <stdint.h>

#define QUEUE_MAP_INLINE_BITS 3

struct queue_link {
  struct list queue; /* the circle of the links that have this key */
  uint64_t key;
  /* Only the first link of a queue is in a bucket. In any other, `pointer_to_this` is NULL. */
  struct queue_link *next_in_bucket, **pointer_to_this;
};

struct queue_map {
  struct queue_link **buckets;
  int bits;      /* there are 2^bits buckets */
  size_t queues; /* that are not empty */
  struct queue_link *inline_buckets[1 << QUEUE_MAP_INLINE_BITS];
};

/* An empty map holds no memory, and so needs no call to free it. */
void queue_map_init(struct queue_map *map);

/* The oldest link with that key, or NULL. */
struct queue_link *queue_map_first(const struct queue_map *map, uint64_t key);
void queue_map_append(struct queue_map *map, uint64_t key, struct queue_link *link);
/* Does nothing to a link that is initialised and in no queue. */
void queue_map_remove(struct queue_map *map, struct queue_link *link);

static inline void queue_link_init(struct queue_link *link) {
  list_init(&link->queue);
  link->pointer_to_this = NULL;
}

#endif
