/* The loop of reduce_copy and reduce_swap. */
#ifndef ECCL_REDUCE_KERNELS_COPY_H
#define ECCL_REDUCE_KERNELS_COPY_H

#include "reduce/kernels/loop.h"

#define COPY_PARTS 4

/* With a `refill`, it replaces what has been copied out of `from`. */
struct copy {
  char *to, *from;
  const char *refill;
};

SPECIALISED void copy_with_memcpy(struct copy copy, bool refills, size_t offset, size_t bytes) {
  memcpy(copy.to + offset, copy.from + offset, bytes);
  if (refills)
    memcpy(copy.from + offset, copy.refill + offset, bytes);
}

SPECIALISED void copy_block(struct copy copy, bool refills, size_t offset, bool nontemporal) {
  vector old_contents[BLOCK_VECTORS];
  vector new_contents[BLOCK_VECTORS];
  FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
    old_contents[i] = vector_load(copy.from + offset + i * VECTOR_BYTES, VECTOR_BYTES);
    if (refills)
      new_contents[i] = vector_load(copy.refill + offset + i * VECTOR_BYTES, VECTOR_BYTES);
  }
  store_vectors(copy.to + offset, old_contents, BLOCK_VECTORS, VECTOR_BYTES, nontemporal);
  if (refills)
    store_vectors(copy.from + offset, new_contents, BLOCK_VECTORS, VECTOR_BYTES, false);
}

SPECIALISED void copy_in_blocks(struct copy copy, bool refills, size_t bytes, bool nontemporal) {
  /* Align `to` first: non-temporal stores require that, and ordinary stores are faster for it. */
  size_t head = size_min(-(uintptr_t)copy.to % CACHE_LINE, bytes);
  size_t middle = bytes - head - (bytes - head) % BLOCK_BYTES;
  copy_with_memcpy(copy, refills, 0, head);
  FOR_EACH_BLOCK(offset, middle, order_stride(middle, COPY_PARTS)) {
    copy_block(copy, refills, head + offset, nontemporal);
  }
  copy_with_memcpy(copy, refills, head + middle, bytes - head - middle);
}

static void copy_bytes(char *to, const char *from, size_t bytes, bool nontemporal) {
  copy_in_blocks((struct copy){to, (char *)from, NULL}, false, bytes, nontemporal);
}

static void swap_bytes(char *to, char *slot, const char *from, size_t bytes, bool nontemporal) {
  copy_in_blocks((struct copy){to, slot, from}, true, bytes, nontemporal);
}

#endif
