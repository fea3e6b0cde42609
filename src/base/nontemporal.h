/* Stores that bypass the cache. An ordinary one first fetches the line that it overwrites, which
 * is a third of the memory traffic of a copy whose result does not stay in the cache anyway. */
#ifndef ECCL_BASE_NONTEMPORAL_H
#define ECCL_BASE_NONTEMPORAL_H

#include "base/numbers.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* A result of this size and its source are beyond one core's share of any last-level cache. */
#define NONTEMPORAL_MIN_BYTES (6 * MIB)
/* The size of such a store, and its alignment. */
#define NONTEMPORAL_UNIT 16

typedef long long nontemporal_unit __attribute__((vector_size(NONTEMPORAL_UNIT)));

/* Arm's cores notice a run of stores by themselves. */
static inline void nontemporal_store(char *to, nontemporal_unit value) {
#ifdef __SSE2__
  _mm_stream_si128((void *)to, value);
#else
  memcpy(to, &value, sizeof value);
#endif
}

/* No other ordering covers these stores, so this must follow them. */
static inline void nontemporal_fence(void) {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

/* For the holder of the library lock, which it releases meanwhile. */
void nontemporal_copy(void *to, const void *from, size_t bytes);

#endif
