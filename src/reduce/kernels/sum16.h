/* The sum or average of two arrays of float16 or bfloat16. Conversions limit its speed, so it has a
 * loop of its own, without the general loop's branches. */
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

SPECIALISED void sum16_blocks(const struct loop *loop, char *second_destination,
                              bool may_be_nontemporal, bool averages) {
  const bool is_bfloat16 = loop->to == &format_bfloat16;
  const char *a = loop->sources[0];
  const char *b = loop->sources[1];
  const size_t lookahead = loop_lookahead(loop);
  const bool result_is_nontemporal = may_be_nontemporal && loop->reduction->result_is_nontemporal;
  const bool second_is_nontemporal = may_be_nontemporal && loop->reduction->second_is_nontemporal;
  const float reciprocal = 1 / (float)loop->divisor;
  FOR_EACH_BLOCK(offset, loop_blocks_end(loop), loop_stride(loop)) {
    loop_prefetch(loop, offset + lookahead);
    size_t done = offset / 2;
    vector_float32 sums[BLOCK_VECTORS];
    FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
      sums[i] = sum16_read(is_bfloat16, a + done, i) + sum16_read(is_bfloat16, b + done, i);
      if (averages)
        sums[i] *= reciprocal;
    }
    if (UNLIKELY(vector_any_nan(sums[0], sums[1], sums[2], sums[3]))) {
      FOR_EACH_VECTOR(i, BLOCK_VECTORS) {
        sums[i] = (vector_float32)finish_float32((vector)sums[i], 1);
      }
    }
    vector rounded[] = {sum16_round(is_bfloat16, sums[0], sums[1]),
                        sum16_round(is_bfloat16, sums[2], sums[3])};
    store_vectors(loop->result + done, rounded, ARRAY_LENGTH(rounded), VECTOR_BYTES,
                  result_is_nontemporal);
    if (second_destination)
      store_vectors(second_destination + done, rounded, ARRAY_LENGTH(rounded), VECTOR_BYTES,
                    second_is_nontemporal);
  }
}

/* Each call is inlined as a loop that is specialised for its case. */
SPECIALISED void sum16_choose_stores(const struct loop *loop, bool averages) {
  if (reduction_is_nontemporal(loop->reduction))
    sum16_blocks(loop, loop->second_destination, true, averages);
  else if (loop->second_destination)
    sum16_blocks(loop, loop->second_destination, false, averages);
  else
    sum16_blocks(loop, NULL, false, averages);
}

static inline bool sum16_suits(const struct reduction *reduction, int source_count) {
  int divisor = loop_divisor(reduction);
  return source_count == 2 && !reduction->partial && !(divisor & (divisor - 1));
}

SPECIALISED void sum16_pair(const struct loop *general) {
  const void *pair[2];
  struct loop loop = loop_with_pair(general, pair);
  loop.partial = false;
  loop_prefetch_start(&loop);
  if (loop.divisor == 1)
    sum16_choose_stores(&loop, false);
  else
    sum16_choose_stores(&loop, true);
  loop_binary_steps(&loop);
}

#endif
