/* A faster loop for sums from bfloat16 to bfloat16. Each 32-bit lane holds two elements, and one
 * shift or mask turns either into a float32, so no data moves between lanes. */
#ifndef ECCL_REDUCE_KERNELS_BFLOAT16_H
#define ECCL_REDUCE_KERNELS_BFLOAT16_H

#include "reduce/kernels/loop.h"

/* Rounds both elements of each lane at once, to nearest even. */
static inline vector bfloat16_join(vector even, vector odd) {
  vector_uint16 kept = (vector_uint16)vector_upper_halves(even, odd);
  vector_uint16 dropped = (vector_uint16)vector_lower_halves(even, odd);
  /* AVX2 compares only signed lanes. */
  vector_int16 beyond_half = (vector_int16)((dropped | (kept & 1)) ^ 0x8000);
  return (vector)(kept - (vector_uint16)(beyond_half > 0));
}

/* A block is two vectors of elements. `index` / 2 picks the vector, and `index` % 2 picks its even
 * or its odd elements. */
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
  vector joined[] = {bfloat16_join((vector)totals[0], (vector)totals[1]),
                     bfloat16_join((vector)totals[2], (vector)totals[3])};
  loop_store(loop, offset, joined, ARRAY_LENGTH(joined), VECTOR_BYTES);
}

SPECIALISED void bfloat16_sum_blocks(const struct loop *loop) {
  const struct loop blocks = loop_for_blocks(loop);
  const size_t lookahead = loop_lookahead(loop);
  loop_prefetch_start(loop);
  FOR_EACH_BLOCK(offset, loop_blocks_end(loop), loop_stride(loop)) {
    loop_prefetch(loop, offset + lookahead);
    bfloat16_sum_block(&blocks, offset / 2);
  }
}

SPECIALISED void bfloat16_sum_any(const struct loop *loop) {
  if (!loop->partial)
    bfloat16_sum_blocks(loop);
  loop_from(loop, loop->partial ? 0 : loop_blocks_end(loop));
}

#endif
