/* The kernels for AVX-512 with its BW, DQ and VL parts. */
#define ISA reduce_avx512
#define ISA_NAME "avx512"
#define VECTOR_BYTES 64

#include "reduce/kernels/table.h"

#include <immintrin.h>

/* A mask and a shuffle of bytes, for the halves of 32-bit lanes. */
#define LOWER_HALVES 0x3333333333333333ULL
#define SWAP_HALVES _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302)

SPECIALISED vector vector_load_lanes(const char *address, size_t bytes) {
  if (bytes == 16)
    return (vector)_mm512_zextsi128_si512(_mm_loadu_si128((const void *)address));
  if (bytes == 32)
    return (vector)_mm512_zextsi256_si512(_mm256_loadu_si256((const void *)address));
  return (vector)_mm512_loadu_si512(address);
}

SPECIALISED void vector_store_lanes(char *address, vector value, size_t bytes) {
  if (bytes == 16)
    _mm_storeu_si128((void *)address, _mm512_castsi512_si128((__m512i)value));
  else if (bytes == 32)
    _mm256_storeu_si256((void *)address, _mm512_castsi512_si256((__m512i)value));
  else
    _mm512_storeu_si512(address, (__m512i)value);
}

static inline bool vector_any_nan(vector_float32 a, vector_float32 b, vector_float32 c,
                                  vector_float32 d) {
  return !_kortestz_mask16_u8(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q),
                              _mm512_cmp_ps_mask(c, d, _CMP_UNORD_Q));
}

static inline vector vector_lower_halves(vector even, vector odd) {
  return (vector)_mm512_mask_shuffle_epi8((__m512i)even, ~LOWER_HALVES, (__m512i)odd, SWAP_HALVES);
}

static inline vector vector_upper_halves(vector even, vector odd) {
  return (vector)_mm512_mask_shuffle_epi8((__m512i)odd, LOWER_HALVES, (__m512i)even, SWAP_HALVES);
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

static inline vector vector_load_float16(const char *address) {
  return (vector)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)address));
}

static inline vector vector_join(vector low, vector high) {
  return (vector)_mm512_inserti64x4((__m512i)low, _mm512_castsi512_si256((__m512i)high), 1);
}
