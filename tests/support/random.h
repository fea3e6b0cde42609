/* Repeatable random numbers (SplitMix64): ranks that start from one seed draw alike. */
#ifndef ECCL_TESTS_RANDOM_H
#define ECCL_TESTS_RANDOM_H

#include <stdint.h>

/* Random bits that depend on the two arguments alone. */
static inline uint64_t mix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

static inline uint64_t draw_below(uint64_t *state, uint64_t limit) {
  *state = mix(*state, 0);
  return *state % limit;
}

#endif
