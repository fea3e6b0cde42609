/* Conversions between float32 and the floats with fewer exponent bits (float16 and float8). Each
 * 32-bit lane holds one element. */
#ifndef ECCL_REDUCE_KERNELS_MINIFLOAT_H
#define ECCL_REDUCE_KERNELS_MINIFLOAT_H

#include "reduce/kernels/vector.h"

#define FLOAT32_FRACTION_BITS 23
#define FLOAT32_BIAS 127
#define FLOAT32_INFINITY 0x7f800000

struct minifloat {
  int bits;
  int fraction_bits;
  int bias;
  int overflow; /* the code after the largest finite value: infinity, if the type has it */
  int nan;
};

static const struct minifloat minifloat_float16 = {16, 10, 15, 0x7c00, 0x7e00};
static const struct minifloat minifloat_e5m2 = {8, 2, 15, 0x7c, 0x7e};
static const struct minifloat minifloat_e4m3 = {8, 3, 7, 0x7f, 0x7f};

static inline vector_float32 power_of_two(int exponent) {
  return (vector_float32)vector_of((uint32_t)(exponent + FLOAT32_BIAS) << FLOAT32_FRACTION_BITS);
}

SPECIALISED vector minifloat_widen(struct minifloat layout, vector code) {
  vector_int32 magnitude = (vector_int32)code & ((1 << (layout.bits - 1)) - 1);
  vector sign = (code ^ (vector)magnitude) << (32 - layout.bits);
  vector aligned = (vector)magnitude << (FLOAT32_FRACTION_BITS - layout.fraction_bits);

  vector normal = aligned + ((FLOAT32_BIAS - layout.bias) << FLOAT32_FRACTION_BITS);
  vector_float32 subnormal = __builtin_convertvector(magnitude, vector_float32) *
                             power_of_two(1 - layout.bias - layout.fraction_bits);
  vector finite = VECTOR_SELECT(magnitude < (1 << layout.fraction_bits), subnormal, normal);
  return sign | finite | ((vector)(magnitude >= layout.overflow) & FLOAT32_INFINITY);
}

/* Rounds away the low `bits` of each lane, to nearest even. */
SPECIALISED vector round_off(vector value, int bits) {
  return (value + ((1U << (bits - 1)) - 1) + ((value >> bits) & 1)) >> bits;
}

SPECIALISED vector minifloat_round(struct minifloat layout, vector value) {
  vector_int32 magnitude = (vector_int32)value & INT32_MAX;
  vector sign = (value ^ (vector)magnitude) >> (32 - layout.bits);

  vector rebiased = (vector)magnitude - ((FLOAT32_BIAS - layout.bias) << FLOAT32_FRACTION_BITS);
  vector normal = round_off(rebiased, FLOAT32_FRACTION_BITS - layout.fraction_bits);
  /* The unit in the last place of `rounding_bias` is the smallest subnormal, so adding it
   * rounds. */
  vector_float32 rounding_bias =
      power_of_two(FLOAT32_FRACTION_BITS + 1 - layout.bias - layout.fraction_bits);
  vector subnormal = (vector)((vector_float32)magnitude + rounding_bias) - (vector)rounding_bias;
  vector_int32 smallest_normal = (vector_int32)power_of_two(1 - layout.bias);
  vector_int32 code = (vector_int32)VECTOR_SELECT(magnitude < smallest_normal, subnormal, normal);

  vector clamped = VECTOR_SELECT(code > layout.overflow, vector_of(layout.overflow), code);
  vector_int32 is_nan =
      layout.overflow == layout.nan ? code >= layout.nan : magnitude > FLOAT32_INFINITY;
  return VECTOR_SELECT(is_nan, vector_of(layout.nan), sign | clamped);
}

#endif
