/* The kernels for AVX-512 with its BW, DQ and VL parts. */
#define ISA reduce_avx512
#define ISA_NAME "avx512"
#define VECTOR_BYTES 64
#define TAKES_TAILS false

#include "reduce/kernels/table.h"

#include <immintrin.h>

SPECIALISED vector vector_load(const char *address, size_t bytes) {
  if (bytes == 16)
    return (vector)_mm512_castsi128_si512(_mm_loadu_si128((const void *)address));
  if (bytes == 32)
    return (vector)_mm512_castsi256_si512(_mm256_loadu_si256((const void *)address));
  return (vector)_mm512_loadu_si512(address);
}

SPECIALISED void vector_store(char *address, vector value, size_t bytes) {
  if (bytes == 16)
    _mm_storeu_si128((void *)address, _mm512_castsi512_si128((__m512i)value));
  else if (bytes == 32)
    _mm256_storeu_si256((void *)address, _mm512_castsi512_si256((__m512i)value));
  else
    _mm512_storeu_si512(address, (__m512i)value);
}

static inline vector vector_from_uint8(vector packed) {
  return (vector)_mm512_cvtepu8_epi32(_mm512_castsi512_si128((__m512i)packed));
}

static inline vector vector_to_uint8(vector lanes) {
  return (vector)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)lanes));
}

static inline vector vector_from_uint16(vector packed) {
  return (vector)_mm512_cvtepu16_epi32(_mm512_castsi512_si256((__m512i)packed));
}

static inline vector vector_to_uint16(vector lanes) {
  return (vector)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)lanes));
}

static inline vector vector_from_float16(vector packed) {
  return (vector)_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)packed));
}

static inline vector vector_to_float16(vector lanes) {
  return (vector)_mm512_castsi256_si512(_mm512_cvtps_ph((__m512)lanes, _MM_FROUND_TO_NEAREST_INT));
}
