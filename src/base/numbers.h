/* Sizes, integer arithmetic and hashing, for any module. It has no state. */
#ifndef ECCL_BASE_NUMBERS_H
#define ECCL_BASE_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define CACHE_LINE 64
/* Processors fetch cache lines in pairs, so data that different cores write is kept this far
 * apart. */
#define SHARING_DISTANCE (2 * (size_t)CACHE_LINE)
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t size_min(size_t a, size_t b) {
  return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
  return a > b ? a : b;
}

static inline size_t divide_up(size_t value, size_t divisor) {
  return (value + divisor - 1) / divisor;
}

static inline size_t round_up(size_t value, size_t multiple) {
  return divide_up(value, multiple) * multiple;
}

static inline bool bytes_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  uintptr_t distance = (uintptr_t)a - (uintptr_t)b;
  return (distance < b_bytes || -distance < a_bytes) && a_bytes && b_bytes;
}

static inline int log2_down(int value) {
  return 31 - __builtin_clz((unsigned)value);
}

static inline int log2_up(int value) {
  return value <= 1 ? 0 : log2_down(value - 1) + 1;
}

/* These hashes are not cryptographic. Pass HASH_START as `hash` first, and then the previous
 * result. */
#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
  return ((hash << 5 | hash >> 59) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

#endif
