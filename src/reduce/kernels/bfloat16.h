/* A shortcut for sums from bfloat16 to bfloat16. Each 32-bit lane holds two elements, and each of
 * them becomes a float32 by one shift or mask, so nothing has to move between lanes. */
#ifndef ECCL_REDUCE_KERNELS_BFLOAT16_H
#define ECCL_REDUCE_KERNELS_BFLOAT16_H

#include "reduce/kernels/loop.h"

/* Rounds both elements of each lane at once, to nearest even. */
static inline vector bfloat16_join(vector even, vector odd) {
  vector_uint16 kept = (vector_uint16)vector_upper_halves(even, odd);
  vector_uint16 dropped = (vector_uint16)vector_lower_halves(even, odd);
  return (vector)(kept - (vector_uint16)((dropped | (kept & 1)) > 0x8000));
}

/* A block is two vectors of elements: `index` picks one of them, and its even or odd elements. */
SPECIALISED vector_float32 bfloat16_read(const char *source, size_t offset, size_t index) {
  vector both = vector_load(source + offset + index / 2 * VECTOR_BYTES, VECTOR_BYTES);
  return (vector_float32)(index % 2 == 0 ? both << 16 : both & 0xffff0000);
}

SPECIALISED void bfloat16_sum_block(const struct loop *loop, size_t offset) {
  vector_float32 totals[BLOCK_VECTORS];
  FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
    totals[i] = bfloat16_read(loop->sources[0], offset, i);
  }
  NOT_UNROLLED
  for (int source = 1; source < loop->source_count; source++) {
    FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
      totals[i] += bfloat16_read(loop->sources[source], offset, i);
    }
  }
  loop_finish(loop, totals, BLOCK_VECTORS);
  FOR_EACH_VECTOR(i, BLOCK_VECTORS / 2) {
    vector both = bfloat16_join((vector)totals[2 * i], (vector)totals[2 * i + 1]);
    loop_store(loop, offset + i * VECTOR_BYTES, both, VECTOR_BYTES);
  }
}

/* Returns the offset after the last whole block. */
SPECIALISED size_t bfloat16_sum_blocks(const struct loop *loop) {
  size_t end = loop->end - loop->end % BLOCK_BYTES;
  for (size_t offset = 0; offset < end / 2; offset += BLOCK_BYTES / 2)
    bfloat16_sum_block(loop, offset);
  return end;
}

SPECIALISED void bfloat16_sum(const struct loop *loop) {
  size_t offset = 0;
  if (!loop->partial && loop->source_count == 2) {
    const void *pair[2];
    const struct loop pair_loop = loop_with_pair(loop, pair);
    offset = bfloat16_sum_blocks(&pair_loop);
  } else if (!loop->partial) {
    offset = bfloat16_sum_blocks(loop);
  }
  loop_from(loop, offset);
}

#endif
