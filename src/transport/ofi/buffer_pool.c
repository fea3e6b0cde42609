#include "transport/ofi/buffer_pool.h"

#include "base/array.h"
#include "base/numbers.h"
#include "transport/ofi/provider.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Short buffers share a registration of this size. A long one has its own. */
#define SLAB_BYTES (128 * KIB)
#define GROWTH_RETRY_INTERVAL (100 * MILLISECOND)

struct slab {
  char *memory;
  struct mr *mr; /* NULL once it is retired */
  _Alignas(16) char records[];
};

static size_t buffers_in_slab(const struct buffer_pool *pool) {
  return size_max(1, SLAB_BYTES / pool->buffer_bytes);
}

static size_t slab_bytes(const struct buffer_pool *pool) {
  return buffers_in_slab(pool) * pool->buffer_bytes;
}

void buffer_pool_init(struct buffer_pool *pool, size_t record_bytes, size_t buffer_bytes,
                      uint64_t access) {
  *pool = (struct buffer_pool){record_bytes, buffer_bytes, .access = access};
  list_init(&pool->spare);
}

static void free_slab(const struct buffer_pool *pool, struct slab *slab) {
  mr_drop(slab->mr);
  if (slab->memory != MAP_FAILED)
    munmap(slab->memory, slab_bytes(pool));
  free(slab);
}

/* Describes the slab's first buffer. */
static ecclResult_t map_and_register(const struct buffer_pool *pool, struct slab *slab,
                                     struct pool_buffer *first, struct error *error) {
  first->data = slab->memory =
      mmap(NULL, slab_bytes(pool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (slab->memory == MAP_FAILED ||
      !(slab->mr = mr_create(slab->memory, slab_bytes(pool), pool->access)))
    return error_no_memory(error);
  if (pool->access & FI_REMOTE_WRITE)
    TRY(mr_remote_address(slab->mr, slab->memory, &first->remote, error));
  return mr_descriptor(slab->mr, ENDPOINT_MAIN, &first->descriptor, error);
}

ecclResult_t buffer_pool_grow(struct buffer_pool *pool, struct error *error) {
  size_t count = buffers_in_slab(pool);
  struct slab *slab = ARRAY_RESERVE(pool->slabs, pool->slab_capacity, pool->slab_count + 1)
                          ? calloc(1, sizeof *slab + count * pool->record_bytes)
                          : NULL;
  if (!slab)
    return error_no_memory(error);
  struct pool_buffer next = {.pool = pool, .index = (uint32_t)(pool->slab_count * count)};
  if (map_and_register(pool, slab, &next, error)) {
    free_slab(pool, slab);
    return error->result;
  }
  pool->slabs[pool->slab_count++] = slab;
  pool->count += count;
  for (size_t i = 0; i < count; i++, next.index++) {
    struct pool_buffer *buffer = buffer_pool_at(pool, next.index);
    *buffer = next;
    list_append(&pool->spare, &buffer->link);
    next.data += pool->buffer_bytes;
    next.remote.address += pool->buffer_bytes;
  }
  return ecclSuccess;
}

bool buffer_pool_has_spare(struct buffer_pool *pool, size_t limit) {
  if (list_empty(&pool->spare) && pool->count < limit &&
      clock_now() - pool->failed_at >= GROWTH_RETRY_INTERVAL &&
      buffer_pool_grow(pool, &(struct error){0}))
    pool->failed_at = clock_now();
  return !list_empty(&pool->spare);
}

struct pool_buffer *buffer_pool_get(struct buffer_pool *pool, size_t limit) {
  buffer_pool_has_spare(pool, limit);
  return LIST_POP(&pool->spare, struct pool_buffer, link);
}

/* The buffer goes to the front, so that the next one to be taken is still in the cache. */
void buffer_pool_put(struct pool_buffer *buffer) {
  list_remove(&buffer->link);
  list_append(buffer->pool->spare.next, &buffer->link);
}

struct pool_buffer *buffer_pool_at(const struct buffer_pool *pool, uint32_t index) {
  size_t count = buffers_in_slab(pool);
  if (index / count >= pool->slab_count)
    return NULL;
  return (void *)(pool->slabs[index / count]->records + index % count * pool->record_bytes);
}

void buffer_pool_retire(struct pool_buffer *buffer) {
  struct buffer_pool *pool = buffer->pool;
  assert(buffers_in_slab(pool) == 1);
  struct slab *slab = pool->slabs[buffer->index];
  list_remove(&buffer->link);
  pool->count--;
  /* That provider can crash when a write has an unknown key. */
  if (provider_is(fabric.info, "efa") && libfabric.version() < FI_VERSION(2, 0))
    return;
  mr_drop(slab->mr);
  slab->mr = NULL;
  madvise(slab->memory, slab_bytes(pool), MADV_DONTNEED);
}

void buffer_pool_free(struct buffer_pool *pool) {
  for (size_t i = 0; i < pool->slab_count; i++)
    free_slab(pool, pool->slabs[i]);
  free(pool->slabs);
  *pool = (struct buffer_pool){0};
}
