/* The kernels for NEON, which every 64-bit Arm processor has. */
#ifdef __aarch64__

#define ISA reduce_neon
#define ISA_NAME "neon"
#define VECTOR_BYTES 16

#include "reduce/kernels/table.h"

#include <arm_neon.h>

SPECIALISED vector vector_load_lanes(const char *address, size_t bytes) {
  (void)bytes;
  return (vector)vld1q_u8((const uint8_t *)address);
}

SPECIALISED void vector_store_lanes(char *address, vector value, size_t bytes) {
  (void)bytes;
  vst1q_u8((uint8_t *)address, (uint8x16_t)value);
}

/* These maxima pass a NaN on. */
static inline bool vector_any_nan(vector_float32 a, vector_float32 b, vector_float32 c,
                                  vector_float32 d) {
  float32x4_t first = vmaxq_f32((float32x4_t)a, (float32x4_t)b);
  return __builtin_isnan(vmaxvq_f32(vmaxq_f32(first, vmaxq_f32((float32x4_t)c, (float32x4_t)d))));
}

static inline vector vector_lower_halves(vector even, vector odd) {
  return (vector)vtrn1q_u16((uint16x8_t)even, (uint16x8_t)odd);
}

static inline vector vector_upper_halves(vector even, vector odd) {
  return (vector)vtrn2q_u16((uint16x8_t)even, (uint16x8_t)odd);
}

static inline vector vector_from_uint8(vector packed) {
  return vector_from_uint16((vector)vmovl_u8(vget_low_u8((uint8x16_t)packed)));
}

static inline vector vector_to_uint8(vector lanes) {
  uint8x16_t halves = (uint8x16_t)vector_to_uint16(lanes);
  return (vector)vuzp1q_u8(halves, halves);
}

static inline vector vector_from_uint16(vector packed) {
  return (vector)vmovl_u16(vget_low_u16((uint16x8_t)packed));
}

static inline vector vector_to_uint16(vector lanes) {
  return (vector)vuzp1q_u16((uint16x8_t)lanes, (uint16x8_t)lanes);
}

static inline vector vector_from_float16(vector packed) {
  return (vector)vcvt_f32_f16(vget_low_f16((float16x8_t)packed));
}

static inline vector vector_to_float16(vector lanes) {
  return (vector)vcombine_u16((uint16x4_t)vcvt_f16_f32((float32x4_t)lanes), vdup_n_u16(0));
}

static inline vector vector_load_float16(const char *address) {
  return vector_from_float16(vector_load(address, VECTOR_BYTES / 2));
}

static inline vector vector_join(vector low, vector high) {
  return (vector)(vector_uint64){((vector_uint64)low)[0], ((vector_uint64)high)[0]};
}

#endif
