#include "transport/ofi/buffer_pool.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SLAB_BYTES MIB

struct slab {
  struct list link;
  struct mr *mr;
  _Alignas(16) char records[];
};

void buffer_pool_init(struct buffer_pool *pool, size_t record_bytes, size_t buffer_bytes,
                      uint64_t access) {
  *pool = (struct buffer_pool){record_bytes, buffer_bytes, .access = access};
  list_init(&pool->spare);
  list_init(&pool->slabs);
}

static void grow(struct buffer_pool *pool) {
  size_t count = SLAB_BYTES / pool->buffer_bytes;
  char *memory = mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return;
  struct slab *slab = calloc(1, sizeof *slab + count * pool->record_bytes);
  if (!slab || !(slab->mr = mr_create(memory, SLAB_BYTES, pool->access))) {
    munmap(memory, SLAB_BYTES);
    free(slab);
    return;
  }
  list_append(&pool->slabs, &slab->link);
  for (size_t i = 0; i < count; i++) {
    struct pool_buffer *record = (void *)(slab->records + i * pool->record_bytes);
    record->mr = slab->mr;
    record->data = memory + i * pool->buffer_bytes;
    list_append(&pool->spare, &record->link);
  }
}

struct pool_buffer *buffer_pool_get(struct buffer_pool *pool) {
  if (list_empty(&pool->spare))
    grow(pool);
  return LIST_POP(&pool->spare, struct pool_buffer, link);
}

/* The buffer goes to the front, so that the next one to be taken is still in the cache. */
void buffer_pool_put(struct buffer_pool *pool, struct pool_buffer *record) {
  list_append(pool->spare.next, &record->link);
}

void buffer_pool_free(struct buffer_pool *pool) {
  for (struct slab *slab; (slab = LIST_POP(&pool->slabs, struct slab, link));) {
    void *memory = slab->mr->address;
    mr_drop(slab->mr);
    munmap(memory, SLAB_BYTES);
    free(slab);
  }
  list_init(&pool->spare);
}
