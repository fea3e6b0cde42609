/* A shortcut for sums from bfloat16 to bfloat16. Each 32-bit lane holds two elements, and each of
 * them becomes a float32 by one shift or mask, so nothing has to move between lanes. */
#ifndef ECCL_REDUCE_KERNELS_BFLOAT16_H
#define ECCL_REDUCE_KERNELS_BFLOAT16_H

#include "reduce/kernels/loop.h"

#define UPPER_HALF 0xffff0000U

/* Rounds both halves at once, in 16-bit lanes. */
static inline vector bfloat16_join(vector even, vector odd) {
  vector_uint16 kept = (vector_uint16)((even >> 16) | (odd & UPPER_HALF));
  vector_uint16 dropped = (vector_uint16)((even & ~UPPER_HALF) | (odd << 16));
  return VECTOR_SELECT((dropped | (kept & 1)) > 0x8000, kept + 1, kept);
}

/* Returns the offset at which it stopped. */
SPECIALISED size_t bfloat16_sum_pairs(char *result, const void *const *sources, int source_count,
                                      int divisor, size_t begin, size_t end) {
  enum { VECTORS = BLOCK_VECTORS / 2, STEP = VECTORS * VECTOR_BYTES };
  size_t offset = begin / 2;
  for (; end / 2 - offset >= STEP; offset += STEP) {
    vector even[VECTORS];
    vector odd[VECTORS];
    UNROLLED
    for (size_t i = 0; i < VECTORS; i++) {
      vector pairs =
          vector_load((const char *)sources[0] + offset + i * VECTOR_BYTES, VECTOR_BYTES);
      even[i] = pairs << 16;
      odd[i] = pairs & UPPER_HALF;
    }
    NOT_UNROLLED
    for (int source = 1; source < source_count; source++) {
      UNROLLED
      for (size_t i = 0; i < VECTORS; i++) {
        vector pairs =
            vector_load((const char *)sources[source] + offset + i * VECTOR_BYTES, VECTOR_BYTES);
        even[i] = add_float32(even[i], pairs << 16);
        odd[i] = add_float32(odd[i], pairs & UPPER_HALF);
      }
    }
    UNROLLED
    for (size_t i = 0; i < VECTORS; i++) {
      vector pairs =
          bfloat16_join(finish_float32(even[i], divisor), finish_float32(odd[i], divisor));
      vector_store(result + offset + i * VECTOR_BYTES, pairs, VECTOR_BYTES);
    }
  }
  return offset * 2;
}

#endif
