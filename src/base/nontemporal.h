/* Non-temporal stores, which write to memory without going through the cache. An ordinary store
 * first reads the line that it overwrites. That read is a third of a copy's memory traffic, and is
 * wasted if the result is too large to stay in the cache. Used by the kernels of reduce/; it has no
 * state. */
#ifndef ECCL_BASE_NONTEMPORAL_H
#define ECCL_BASE_NONTEMPORAL_H

#include "base/numbers.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* The size and the required alignment of one non-temporal store. */
#define NONTEMPORAL_UNIT 16

typedef long long nontemporal_unit __attribute__((vector_size(NONTEMPORAL_UNIT)));

/* Arm gets ordinary stores, because its cores detect a stream of stores and skip the reads. */
static inline void nontemporal_store(char *to, nontemporal_unit value) {
#ifdef __SSE2__
  _mm_stream_si128((void *)to, value);
#else
  memcpy(to, &value, sizeof value);
#endif
}

/* Must follow non-temporal stores, because release operations and locks do not order them. */
static inline void nontemporal_fence(void) {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

#endif
