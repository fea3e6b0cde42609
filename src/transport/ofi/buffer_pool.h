/* A pool of equal, registered buffers for the ofi transport's packets. It grows as needed. Its
 * pages hold nothing else, because a forked child may lose registered pages. A pool belongs to the
 * library lock. */
#ifndef ECCL_TRANSPORT_OFI_BUFFER_POOL_H
#define ECCL_TRANSPORT_OFI_BUFFER_POOL_H

#include "transport/ofi/mr.h"

/* Describes one buffer. It starts a record of `record_bytes`, whose remainder is the user's. */
struct pool_buffer {
  struct list link; /* the user may use it while it has the buffer */
  struct buffer_pool *pool;
  char *data;
  void *descriptor;
  struct remote_address remote; /* only in a pool with FI_REMOTE_WRITE */
  uint32_t index;
};

struct buffer_pool {
  size_t record_bytes, buffer_bytes;
  uint64_t access;
  size_t count; /* of its buffers, spare or not */
  struct list spare;
  struct slab **slabs;
  size_t slab_count, slab_capacity;
  int64_t failed_at; /* when it last could not grow */
};

void buffer_pool_init(struct buffer_pool *pool, size_t record_bytes, size_t buffer_bytes,
                      uint64_t access);
ecclResult_t buffer_pool_grow(struct buffer_pool *pool, struct error *error);
/* Whether a buffer is spare. If none is and the pool has fewer than `limit`, it tries to grow. */
bool buffer_pool_has_spare(struct buffer_pool *pool, size_t limit);
/* Returns NULL if buffer_pool_has_spare is false. */
struct pool_buffer *buffer_pool_get(struct buffer_pool *pool, size_t limit);
/* Takes the buffer out of any list that it is in. */
void buffer_pool_put(struct pool_buffer *buffer);
/* Returns NULL if no buffer has that index. */
struct pool_buffer *buffer_pool_at(const struct buffer_pool *pool, uint32_t index);
/* For a long buffer to which a peer may still write. Its pages are freed, but its addresses are not
 * used again, since some providers check a key only when a write begins. */
void buffer_pool_retire(struct pool_buffer *buffer);
/* This also frees the buffers that have not been put back. It accepts a pool of zeros. */
void buffer_pool_free(struct buffer_pool *pool);

#endif
