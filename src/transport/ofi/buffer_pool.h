/* A pool of equal, registered buffers, for the ofi transport's messages and for copies of frames.
 * It grows as needed. Its pages hold nothing else, because a forked child may lose registered
 * pages. A pool belongs to the library lock. */
#ifndef ECCL_TRANSPORT_OFI_BUFFER_POOL_H
#define ECCL_TRANSPORT_OFI_BUFFER_POOL_H

#include "transport/ofi/mr.h"

/* Describes one buffer. It starts a record of `record_bytes`, whose remainder is the user's. */
struct pool_buffer {
  struct list link; /* the user may use it while it has the buffer */
  struct mr *mr;
  char *data;
};

struct buffer_pool {
  size_t record_bytes, buffer_bytes;
  uint64_t access;
  struct list spare, slabs;
};

void buffer_pool_init(struct buffer_pool *pool, size_t record_bytes, size_t buffer_bytes,
                      uint64_t access);
/* Returns NULL if memory ran out. */
struct pool_buffer *buffer_pool_get(struct buffer_pool *pool);
void buffer_pool_put(struct buffer_pool *pool, struct pool_buffer *record);
/* This also frees the buffers that have not been put back. */
void buffer_pool_free(struct buffer_pool *pool);

#endif
