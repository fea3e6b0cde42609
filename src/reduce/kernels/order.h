/* The order in which the kernels visit the blocks of a long buffer.
 *
 * Reading from another core's cache or from memory is limited by the cache lines in flight, and a
 * hardware prefetcher keeps only a few in flight for each stream of rising addresses. So a buffer
 * is cut into parts, and a kernel takes one block of each part in turn. */
#ifndef ECCL_REDUCE_KERNELS_ORDER_H
#define ECCL_REDUCE_KERNELS_ORDER_H

#include "base/numbers.h"
#include "reduce/kernels/vector.h"

/* A block is this many vectors. It is read from one source before the next source. */
#define BLOCK_VECTORS 4
#define BLOCK_BYTES ((size_t)BLOCK_VECTORS * VECTOR_BYTES)

/* The loop's bound is a constant, because Clang would otherwise unroll it before it knew
 * `count`. */
#define FOR_EACH_VECTOR(i, count)                                                                  \
  _Pragma("GCC unroll 4") for (size_t i = 0; (i) < BLOCK_VECTORS; (i)++) if ((i) < (count))
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define UNLIKELY(condition) __builtin_expect(condition, false)

#define MIN_BYTES_FOR_PARTS (8 * KIB)

/* The distance between parts, for FOR_EACH_BLOCK. */
static inline size_t order_stride(size_t bytes, size_t parts) {
  if (bytes < MIN_BYTES_FOR_PARTS || parts == 1)
    return BLOCK_BYTES;
  /* Parts at the same offset in their pages compete for the same cache sets. That makes
   * non-temporal stores several times slower. */
  size_t stride = round_up(bytes / parts, BLOCK_BYTES);
  size_t in_page = (stride + KIB / 4) % (2 * KIB);
  return in_page > KIB / 2 ? stride : stride + 3 * KIB / 4;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define FOR_EACH_BLOCK(offset, end, stride)                                                        \
  NOT_UNROLLED                                                                                     \
  for (size_t first = 0, step = (stride), last = (end); first < step; first += BLOCK_BYTES)        \
    NOT_UNROLLED                                                                                   \
  for (size_t offset = first; offset < last; offset += step)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
