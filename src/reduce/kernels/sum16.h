/* The sum of two arrays of float16 or bfloat16. Conversions limit its speed, so it has a loop of
 * its own, without the general loop's branches. From the first NaN on, the general loop takes
 * over. */
#ifndef ECCL_REDUCE_KERNELS_SUM16_H
#define ECCL_REDUCE_KERNELS_SUM16_H

#include "reduce/kernels/bfloat16.h"

/* Each half of a vector of elements becomes a vector of float32. */
SPECIALISED vector_float32 sum16_read(bool is_bfloat16, const char *source, size_t index) {
  if (is_bfloat16)
    return bfloat16_read(source, 0, index);
  return (vector_float32)vector_load_float16(source + index * VECTOR_BYTES / 2);
}

SPECIALISED vector sum16_round(bool is_bfloat16, vector_float32 first, vector_float32 second) {
  if (is_bfloat16)
    return bfloat16_join((vector)first, (vector)second);
  return vector_join(vector_to_float16((vector)first), vector_to_float16((vector)second));
}

/* Returns the offset, in bytes of accumulators, at which it stopped. */
SPECIALISED size_t sum16_blocks(const struct loop *loop, char *second_destination,
                                bool may_be_nontemporal) {
  const size_t stride = BLOCK_BYTES / 2;
  const bool is_bfloat16 = loop->to == &format_bfloat16;
  const char *a = loop->sources[0];
  const char *b = loop->sources[1];
  size_t bytes = loop->end / 2;
  size_t done = 0;
  _Pragma("GCC unroll 2") for (; done + stride <= bytes; done += stride) {
    size_t ahead = size_min(done + loop_lookahead(loop) / 2, bytes - stride);
    for (size_t line = 0; line < stride; line += CACHE_LINE) {
      __builtin_prefetch(a + ahead + line);
      __builtin_prefetch(b + ahead + line);
    }
    vector_float32 sums[BLOCK_VECTORS];
    FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
      sums[i] = sum16_read(is_bfloat16, a + done, i) + sum16_read(is_bfloat16, b + done, i);
    }
    if (UNLIKELY(vector_any_nan(sums[0], sums[1], sums[2], sums[3])))
      break;
    vector rounded[] = {sum16_round(is_bfloat16, sums[0], sums[1]),
                        sum16_round(is_bfloat16, sums[2], sums[3])};
    store_vectors(loop->result + done, rounded, ARRAY_LENGTH(rounded), VECTOR_BYTES,
                  may_be_nontemporal && loop->reduction->result_is_nontemporal);
    if (second_destination)
      store_vectors(second_destination + done, rounded, ARRAY_LENGTH(rounded), VECTOR_BYTES,
                    may_be_nontemporal && loop->reduction->second_is_nontemporal);
  }
  return 2 * done;
}

/* Only for a result that is neither partial nor an average. */
SPECIALISED void sum16_pair(const struct loop *general) {
  const void *pair[2];
  struct loop loop = loop_with_pair(general, pair);
  loop.partial = false;
  loop.divisor = 1;
  loop_prefetch_start(&loop);
  size_t offset = 0;
  /* Each call is inlined as a loop that is specialised for its case. */
  if (loop.reduction->result_is_nontemporal)
    offset = sum16_blocks(&loop, loop.second_destination, true);
  else if (loop.second_destination)
    offset = sum16_blocks(&loop, loop.second_destination, false);
  else
    offset = sum16_blocks(&loop, NULL, false);
  NOT_UNROLLED
  for (; offset < loop_blocks_end(&loop); offset += BLOCK_BYTES)
    loop_step(&loop, offset, BLOCK_VECTORS, VECTOR_BYTES);
  loop_binary_steps(&loop);
}

#endif
