/* Bytes that wait to be written to a socket. Used by net/; the queue's owner does the locking. */
#ifndef ECCL_NET_BYTE_QUEUE_H
#define ECCL_NET_BYTE_QUEUE_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Starts as zeros. The bytes are data[start..end). The memory is kept for the next bytes. */
struct byte_queue {
  char *data;
  size_t start, end, capacity;
};

static inline size_t byte_queue_length(const struct byte_queue *queue) {
  return queue->end - queue->start;
}

/* Returns false if memory runs out. */
static inline bool byte_queue_append(struct byte_queue *queue, const void *data, size_t bytes) {
  if (queue->start == queue->end)
    queue->start = queue->end = 0;
  if (queue->end + bytes > queue->capacity) {
    size_t capacity = queue->end + queue->end / 2 + bytes;
    char *larger = realloc(queue->data, capacity);
    if (!larger)
      return false;
    queue->data = larger;
    queue->capacity = capacity;
  }
  if (bytes)
    memcpy(queue->data + queue->end, data, bytes);
  queue->end += bytes;
  return true;
}

static inline void byte_queue_free(struct byte_queue *queue) {
  free(queue->data);
  *queue = (struct byte_queue){0};
}

#endif
