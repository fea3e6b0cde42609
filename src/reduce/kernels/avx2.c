/* The kernels for AVX2 with F16C. */
#define ISA reduce_avx2
#define ISA_NAME "avx2"
#define VECTOR_BYTES 32

#include "reduce/kernels/table.h"

#include <immintrin.h>

SPECIALISED vector vector_load_lanes(const char *address, size_t bytes) {
  if (bytes == 16)
    return (vector)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)address));
  return (vector)_mm256_loadu_si256((const void *)address);
}

SPECIALISED void vector_store_lanes(char *address, vector value, size_t bytes) {
  if (bytes == 16)
    _mm_storeu_si128((void *)address, _mm256_castsi256_si128((__m256i)value));
  else
    _mm256_storeu_si256((void *)address, (__m256i)value);
}

static inline bool vector_any_nan(vector_float32 a, vector_float32 b, vector_float32 c,
                                  vector_float32 d) {
  return _mm256_movemask_ps(_mm256_or_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q),
                                         _mm256_cmp_ps(c, d, _CMP_UNORD_Q))) != 0;
}

static inline vector vector_lower_halves(vector even, vector odd) {
  return (vector)_mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), 0xaa);
}

static inline vector vector_upper_halves(vector even, vector odd) {
  return (vector)_mm256_blend_epi16((__m256i)(even >> 16), (__m256i)odd, 0xaa);
}

static inline vector vector_from_uint8(vector packed) {
  return (vector)_mm256_cvtepu8_epi32(_mm256_castsi256_si128((__m256i)packed));
}

static inline vector vector_to_uint8(vector lanes) {
  __m256i halves = (__m256i)vector_to_uint16(lanes);
  return (vector)_mm256_packus_epi16(halves, halves);
}

static inline vector vector_from_uint16(vector packed) {
  return (vector)_mm256_cvtepu16_epi32(_mm256_castsi256_si128((__m256i)packed));
}

static inline vector vector_to_uint16(vector lanes) {
  __m128i low = _mm256_castsi256_si128((__m256i)lanes);
  __m128i high = _mm256_extracti128_si256((__m256i)lanes, 1);
  return (vector)_mm256_castsi128_si256(_mm_packus_epi32(low, high));
}

static inline vector vector_from_float16(vector packed) {
  return (vector)_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)packed));
}

static inline vector vector_to_float16(vector lanes) {
  return (vector)_mm256_castsi128_si256(_mm256_cvtps_ph((__m256)lanes, _MM_FROUND_TO_NEAREST_INT));
}

static inline vector vector_load_float16(const char *address) {
  return (vector)_mm256_cvtph_ps(_mm_loadu_si128((const void *)address));
}

static inline vector vector_join(vector low, vector high) {
  return (vector)_mm256_inserti128_si256((__m256i)low, _mm256_castsi256_si128((__m256i)high), 1);
}
