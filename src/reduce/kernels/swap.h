/* The loop of reduce_swap. */
#ifndef ECCL_REDUCE_KERNELS_SWAP_H
#define ECCL_REDUCE_KERNELS_SWAP_H

#include "reduce/kernels/loop.h"

static inline void swap_with_memcpy(char *to, char *slot, const char *from, size_t bytes) {
  memcpy(to, slot, bytes);
  memcpy(slot, from, bytes);
}

static void swap_bytes(char *to, char *slot, const char *from, size_t bytes, bool nontemporal) {
  /* Align `to` first: non-temporal stores require that, and ordinary stores are faster for it. */
  size_t done = size_min(-(uintptr_t)to % CACHE_LINE, bytes);
  swap_with_memcpy(to, slot, from, done);
  NOT_UNROLLED
  for (; done + BLOCK_BYTES <= bytes; done += BLOCK_BYTES) {
    size_t ahead = size_min(done + PREFETCH_BYTES / 2, bytes - BLOCK_BYTES);
    vector old_contents[BLOCK_VECTORS];
    vector new_contents[BLOCK_VECTORS];
    for (size_t line = 0; line < BLOCK_BYTES; line += CACHE_LINE) {
      __builtin_prefetch(slot + ahead + line);
      __builtin_prefetch(from + ahead + line);
    }
    FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
      old_contents[i] = vector_load(slot + done + i * VECTOR_BYTES, VECTOR_BYTES);
      new_contents[i] = vector_load(from + done + i * VECTOR_BYTES, VECTOR_BYTES);
    }
    store_vectors(to + done, old_contents, BLOCK_VECTORS, VECTOR_BYTES, nontemporal);
    store_vectors(slot + done, new_contents, BLOCK_VECTORS, VECTOR_BYTES, false);
  }
  swap_with_memcpy(to + done, slot + done, from + done, bytes - done);
}

#endif
