#include "base/queue_map.h"

#include "base/numbers.h"

#include <stdlib.h>

void queue_map_init(struct queue_map *map) {
  *map = (struct queue_map){.buckets = map->inline_buckets, .bits = QUEUE_MAP_INLINE_BITS};
}

static struct queue_link **bucket_of(const struct queue_map *map, uint64_t key) {
  return &map->buckets[hash_word(HASH_START, key) >> (64 - map->bits)];
}

static void insert_at(struct queue_link **pointer, struct queue_link *link) {
  link->pointer_to_this = pointer;
  if ((link->next_in_bucket = *pointer))
    link->next_in_bucket->pointer_to_this = &link->next_in_bucket;
  *pointer = link;
}

static void grow(struct queue_map *map) {
  struct queue_link **old = map->buckets;
  size_t old_count = (size_t)1 << map->bits;
  struct queue_link **buckets = calloc(4 * old_count, sizeof(struct queue_link *));
  if (!buckets)
    return;
  map->buckets = buckets;
  map->bits += 2;
  for (size_t i = 0; i < old_count; i++) {
    for (struct queue_link *link = old[i], *next; link; link = next) {
      next = link->next_in_bucket;
      insert_at(bucket_of(map, link->key), link);
    }
  }
  if (old != map->inline_buckets)
    free(old);
}

struct queue_link *queue_map_first(const struct queue_map *map, uint64_t key) {
  struct queue_link *link = *bucket_of(map, key);
  while (link && link->key != key)
    link = link->next_in_bucket;
  return link;
}

void queue_map_append(struct queue_map *map, uint64_t key, struct queue_link *link) {
  struct queue_link *first = queue_map_first(map, key);
  queue_link_init(link);
  link->key = key;
  if (first) {
    list_append(&first->queue, &link->queue);
    return;
  }
  insert_at(bucket_of(map, key), link);
  if (++map->queues >> map->bits)
    grow(map);
}

void queue_map_remove(struct queue_map *map, struct queue_link *link) {
  struct queue_link *second = LIST_FIRST(&link->queue, struct queue_link, queue);
  struct queue_link **pointer = link->pointer_to_this;
  list_remove(&link->queue);
  if (!pointer)
    return;
  link->pointer_to_this = NULL;
  if ((*pointer = link->next_in_bucket))
    link->next_in_bucket->pointer_to_this = pointer;
  if (second) {
    insert_at(pointer, second);
  } else if (--map->queues == 0 && map->buckets != map->inline_buckets) {
    free(map->buckets);
    queue_map_init(map);
  }
}
