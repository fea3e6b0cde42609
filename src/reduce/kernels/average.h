/* Averages of integers. The sum is exact in an accumulator of average_size bytes (reduce/type.c)
 * for up to REDUCE_MAX_RANKS terms, so the result does not depend on their order. */
#ifndef ECCL_REDUCE_KERNELS_AVERAGE_H
#define ECCL_REDUCE_KERNELS_AVERAGE_H

#include "base/numbers.h"
#include "reduce/type.h"

#include <string.h>

#define AVERAGE_BLOCK_ELEMENTS 256

static inline void average_store(const struct reduction *reduction, char *result, size_t offset,
                                 const void *values, size_t bytes) {
  memcpy(result + offset, values, bytes);
  if (reduction->second_destination)
    memcpy((char *)reduction->second_destination + offset, values, bytes);
}

/* No vector unit divides integers, so these divide as floating point. A mean that is not whole is
 * at least 1 / ranks from the nearest integer. The division's rounding error is smaller than that,
 * so truncating the quotient gives the exact answer. */
#define DIVIDE_AS_FLOAT(sum, ranks) ((float)(sum) / (float)(ranks))
#define DIVIDE_AS_DOUBLE(sum, ranks) ((double)(sum) / (double)(ranks))

#define ADD_TERMS(sums, term_type, source, first, length)                                          \
  for (size_t i = 0; i < (length); i++) {                                                          \
    term_type term;                                                                                \
    memcpy(&term, (const char *)(source) + ((first) + i) * sizeof term, sizeof term);              \
    (sums)[i] += term;                                                                             \
  }

/* Works in blocks, which the compiler vectorises. A block of every source is read before any is
 * written, so the result may be one of the sources. */
#define DEFINE_AVERAGE(type, accumulator, divide)                                                  \
  static void average_##type(const struct reduction *reduction, char *result,                      \
                             const void *const *sources, int source_count, size_t bytes) {         \
    const size_t count = bytes / sizeof(type##_t);                                                 \
    const int ranks = reduction->ranks;                                                            \
    for (size_t first = 0; first < count; first += AVERAGE_BLOCK_ELEMENTS) {                       \
      size_t length = size_min(AVERAGE_BLOCK_ELEMENTS, count - first);                             \
      accumulator sums[AVERAGE_BLOCK_ELEMENTS];                                                    \
      memset(sums, 0, length * sizeof *sums);                                                      \
      for (int source = 0; source < source_count; source++) {                                      \
        if (reduction->sources_are_accumulators) {                                                 \
          ADD_TERMS(sums, accumulator, sources[source], first, length)                             \
        } else {                                                                                   \
          ADD_TERMS(sums, type##_t, sources[source], first, length)                                \
        }                                                                                          \
      }                                                                                            \
      if (reduction->partial) {                                                                    \
        average_store(reduction, result, first * sizeof *sums, sums, length * sizeof *sums);       \
        continue;                                                                                  \
      }                                                                                            \
      type##_t means[AVERAGE_BLOCK_ELEMENTS];                                                      \
      for (size_t i = 0; i < length; i++)                                                          \
        means[i] = (type##_t)divide(sums[i], ranks);                                               \
      average_store(reduction, result, first * sizeof *means, means, length * sizeof *means);      \
    }                                                                                              \
  }

DEFINE_AVERAGE(int8, int32_t, DIVIDE_AS_FLOAT)
DEFINE_AVERAGE(uint8, int32_t, DIVIDE_AS_FLOAT)
DEFINE_AVERAGE(int16, int32_t, DIVIDE_AS_DOUBLE)
DEFINE_AVERAGE(uint16, int32_t, DIVIDE_AS_DOUBLE)
/* A double holds these sums exactly, and AVX2 cannot convert an int64 to one for the division. */
DEFINE_AVERAGE(int32, double, DIVIDE_AS_DOUBLE)
DEFINE_AVERAGE(uint32, double, DIVIDE_AS_DOUBLE)

static inline __int128_t average_term_64(const void *source, size_t index, bool is_accumulator,
                                         bool is_signed) {
  __int128_t accumulator_term;
  uint64_t bits;
  if (is_accumulator) {
    memcpy(&accumulator_term, (const char *)source + index * sizeof accumulator_term,
           sizeof accumulator_term);
    return accumulator_term;
  }
  memcpy(&bits, (const char *)source + index * sizeof bits, sizeof bits);
  return is_signed ? (int64_t)bits : (__int128_t)bits;
}

/* Sums of 128 bits do not vectorise, so each stays in registers until it is divided. */
static inline void average_64(const struct reduction *reduction, char *result,
                              const void *const *sources, int source_count, size_t bytes,
                              bool is_signed) {
  const struct reduction local = *reduction;
  for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
    __int128_t sum = 0;
    for (int source = 0; source < source_count; source++)
      sum += average_term_64(sources[source], i, local.sources_are_accumulators, is_signed);
    if (local.partial) {
      average_store(&local, result, i * sizeof sum, &sum, sizeof sum);
      continue;
    }
    /* A division of 128 bits is a library call, which most sums do not need. */
    uint64_t mean =
        (uint64_t)(sum == (int64_t)sum ? (int64_t)sum / local.ranks : sum / local.ranks);
    average_store(&local, result, i * sizeof mean, &mean, sizeof mean);
  }
}

static void average_int64(const struct reduction *reduction, char *result,
                          const void *const *sources, int source_count, size_t bytes) {
  average_64(reduction, result, sources, source_count, bytes, true);
}

static void average_uint64(const struct reduction *reduction, char *result,
                           const void *const *sources, int source_count, size_t bytes) {
  average_64(reduction, result, sources, source_count, bytes, false);
}

#endif
