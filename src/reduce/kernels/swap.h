/* The loop of reduce_swap. */
#ifndef ECCL_REDUCE_KERNELS_SWAP_H
#define ECCL_REDUCE_KERNELS_SWAP_H

#include "reduce/kernels/loop.h"

static inline void swap_plainly(char *to, char *place, const char *from, size_t bytes) {
  memcpy(to, place, bytes);
  memcpy(place, from, bytes);
}

static void swap_bytes(char *to, char *place, const char *from, size_t bytes, bool nontemporal) {
  /* Stores that bypass the cache must be aligned, and the others are faster so. */
  size_t done = size_min(-(uintptr_t)to % CACHE_LINE, bytes);
  swap_plainly(to, place, from, done);
  NOT_UNROLLED
  for (; done + BLOCK_BYTES <= bytes; done += BLOCK_BYTES) {
    size_t ahead = size_min(done + PREFETCH_BYTES / 2, bytes - BLOCK_BYTES);
    vector leaving[BLOCK_VECTORS];
    vector coming[BLOCK_VECTORS];
    for (size_t line = 0; line < BLOCK_BYTES; line += CACHE_LINE) {
      __builtin_prefetch(place + ahead + line);
      __builtin_prefetch(from + ahead + line);
    }
    FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
      leaving[i] = vector_load(place + done + i * VECTOR_BYTES, VECTOR_BYTES);
      coming[i] = vector_load(from + done + i * VECTOR_BYTES, VECTOR_BYTES);
    }
    loop_put(to + done, leaving, BLOCK_VECTORS, VECTOR_BYTES, nontemporal);
    loop_put(place + done, coming, BLOCK_VECTORS, VECTOR_BYTES, false);
  }
  swap_plainly(to + done, place + done, from + done, bytes - done);
}

#endif
