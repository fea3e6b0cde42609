/* Reads and sets the calling thread's floating-point mode, for reduce.c. All ranks must compute the
 * same bits even if one of them flushes subnormals, rounds upwards or traps, so the kernels always
 * run in the default mode. */
#ifndef ECCL_REDUCE_FLOAT_MODE_H
#define ECCL_REDUCE_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

typedef uint32_t float_mode;
#define FLOAT_MODE_DEFAULT _MM_MASK_MASK

static inline float_mode float_mode_get(void) {
  return _mm_getcsr();
}

static inline void float_mode_set(float_mode mode) {
  _mm_setcsr(mode);
}

static inline bool float_mode_is_default(float_mode mode) {
  return (mode & ~(float_mode)_MM_EXCEPT_MASK) == FLOAT_MODE_DEFAULT;
}

#elif defined(__aarch64__)

typedef uint64_t float_mode;
#define FLOAT_MODE_DEFAULT 0

static inline float_mode float_mode_get(void) {
  float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void float_mode_set(float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline bool float_mode_is_default(float_mode mode) {
  return mode == FLOAT_MODE_DEFAULT;
}

#else
#error "The floating-point control register of this processor is not known"
#endif

#endif
