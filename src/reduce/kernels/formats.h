/* For each type, how the kernels convert elements to the accumulator type (decode), divide an
 * average and normalise NaNs (finish), and convert back (encode). */
#ifndef ECCL_REDUCE_KERNELS_FORMATS_H
#define ECCL_REDUCE_KERNELS_FORMATS_H

#include "reduce/kernels/minifloat.h"

struct format {
  size_t size;
  size_t accumulator_size;
  vector (*decode)(vector packed);
  vector (*finish)(vector total, int divisor); /* also applied to a partial result */
  vector (*encode)(vector finished);
};

static inline vector identity(vector value) {
  return value;
}

static inline vector finish_integer(vector total, int divisor) {
  (void)divisor;
  return total;
}

/* Multiplying by the reciprocal of a power of two gives the same bits as dividing, and is much
 * faster. Which NaN an instruction returns depends on the processor and on the order in which the
 * compiler put the operands, so every NaN is replaced by one canonical NaN. */
#define DEFINE_FINISH_FLOAT(type, lanes, lane)                                                     \
  static inline lanes divide_##type(lanes value, int divisor) {                                    \
    return divisor & (divisor - 1) ? value / (lane)divisor : value * (1 / (lane)divisor);          \
  }                                                                                                \
  static inline vector finish_##type(vector total, int divisor) {                                  \
    lanes value = divisor == 1 ? (lanes)total : divide_##type((lanes)total, divisor);              \
    return VECTOR_SELECT(VECTOR_IS_NAN(value), (lanes){0} + (lane)__builtin_nan(""), value);       \
  }

DEFINE_FINISH_FLOAT(float32, vector_float32, float)
DEFINE_FINISH_FLOAT(float64, vector_float64, double)

static inline vector decode_boolean(vector packed) {
  return (vector)(((vector_uint8)packed != 0) & 1);
}

static inline vector decode_bfloat16(vector packed) {
  return vector_from_uint16(packed) << 16;
}

static inline vector encode_bfloat16(vector finished) {
  return vector_to_uint16(round_off(finished, 16));
}

static inline vector decode_e4m3(vector packed) {
  return minifloat_widen(minifloat_e4m3, vector_from_uint8(packed));
}

static inline vector encode_e4m3(vector finished) {
  return vector_to_uint8(minifloat_round(minifloat_e4m3, finished));
}

static inline vector decode_e5m2(vector packed) {
  return minifloat_widen(minifloat_e5m2, vector_from_uint8(packed));
}

static inline vector encode_e5m2(vector finished) {
  return vector_to_uint8(minifloat_round(minifloat_e5m2, finished));
}

static const struct format format_int8 = {1, 1, identity, finish_integer, identity};
static const struct format format_int16 = {2, 2, identity, finish_integer, identity};
static const struct format format_int32 = {4, 4, identity, finish_integer, identity};
static const struct format format_int64 = {8, 8, identity, finish_integer, identity};
static const struct format format_boolean = {1, 1, decode_boolean, finish_integer, identity};
static const struct format format_e4m3 = {1, 4, decode_e4m3, finish_float32, encode_e4m3};
static const struct format format_e5m2 = {1, 4, decode_e5m2, finish_float32, encode_e5m2};
static const struct format format_float16 = {2, 4, vector_from_float16, finish_float32,
                                             vector_to_float16};
static const struct format format_bfloat16 = {2, 4, decode_bfloat16, finish_float32,
                                              encode_bfloat16};
static const struct format format_float32 = {4, 4, identity, finish_float32, identity};
static const struct format format_float64 = {8, 8, identity, finish_float64, identity};
static const struct format format_complex64 = {8, 8, identity, finish_float32, identity};
static const struct format format_complex128 = {16, 16, identity, finish_float64, identity};

#endif
