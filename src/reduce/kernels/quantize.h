/* The kernels that write and read the format of reduce/quantized.h. */
#ifndef ECCL_REDUCE_KERNELS_QUANTIZE_H
#define ECCL_REDUCE_KERNELS_QUANTIZE_H

#include "reduce/kernels/formats.h"
#include "reduce/quantized.h"

#define FLOAT_LANES (VECTOR_BYTES / sizeof(float))
#define QUANTIZED_VECTORS (QUANTIZED_BLOCK / FLOAT_LANES)

/* Exponents here are biased, as in a float32. A step's is 6 below that of the largest value. */
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, STEP_BITS = 6 };
/* Adding this to a float's bits raises its exponent if its mantissa is above 127/64. */
#define ABOVE_127_STEPS 0x1ffffU
/* 1.5 * 2^23 + 128. Adding it to a small float rounds that to an integer, offset by 128, in the
 * lowest byte of the sum. */
#define INTEGER_MAKER_BITS 0x4b400080U

static inline vector_float32 float_with_exponent(uint32_t exponent) {
  return (vector_float32)vector_of(exponent << MANTISSA_BITS);
}

/* Returns the exponent of the block's step, or QUANTIZED_RAW. */
SPECIALISED uint32_t step_of(const vector *block, uint32_t max_exponent) {
  vector_int32 largest = {0};
  for (size_t i = 0; i < QUANTIZED_VECTORS; i++) {
    vector_int32 magnitude = (vector_int32)block[i] & INT32_MAX;
    largest = (vector_int32)VECTOR_SELECT(magnitude > largest, magnitude, largest);
  }
  int32_t lanes[FLOAT_LANES];
  memcpy(lanes, &largest, sizeof lanes);
  int32_t bits = 0;
  for (size_t lane = 0; lane < FLOAT_LANES; lane++)
    bits = lanes[lane] > bits ? lanes[lane] : bits;
  uint32_t exponent = ((uint32_t)bits + ABOVE_127_STEPS) >> MANTISSA_BITS;
  if (!bits)
    return EXPONENT_BIAS;
  return exponent > STEP_BITS && exponent <= max_exponent ? exponent - STEP_BITS : QUANTIZED_RAW;
}

SPECIALISED size_t quantize_as(const struct format *format, uint32_t max_exponent, char *to,
                               const char *values, size_t count) {
  const char *start = to;
  size_t block_bytes = QUANTIZED_BLOCK * format->size;
  for (; count >= QUANTIZED_BLOCK; count -= QUANTIZED_BLOCK, values += block_bytes) {
    vector block[QUANTIZED_VECTORS];
    for (size_t i = 0; i < QUANTIZED_VECTORS; i++)
      block[i] = format->decode(
          vector_load(values + i * FLOAT_LANES * format->size, FLOAT_LANES * format->size));
    uint32_t step = step_of(block, max_exponent);
    *to++ = (char)step;
    if (step == QUANTIZED_RAW) {
      memcpy(to, values, block_bytes);
      to += block_bytes;
      continue;
    }
    for (size_t i = 0; i < QUANTIZED_VECTORS; i++, to += FLOAT_LANES) {
      vector_float32 multiples =
          (vector_float32)block[i] * float_with_exponent(2 * EXPONENT_BIAS - step);
      vector rounded = (vector)(multiples + (vector_float32)vector_of(INTEGER_MAKER_BITS));
      vector_store(to, vector_to_uint8(rounded & UINT8_MAX), FLOAT_LANES);
    }
  }
  memcpy(to, values, count * format->size);
  return (size_t)(to - start) + count * format->size;
}

SPECIALISED bool dequantize_as(const struct format *format, char *values, size_t count,
                               const char *from, const char *end) {
  size_t block_bytes = QUANTIZED_BLOCK * format->size;
  for (; count >= QUANTIZED_BLOCK; count -= QUANTIZED_BLOCK, values += block_bytes) {
    uint32_t step = from < end ? (uint8_t)*from++ : QUANTIZED_RAW;
    if ((size_t)(end - from) < (step == QUANTIZED_RAW ? block_bytes : QUANTIZED_BLOCK))
      return false;
    if (step == QUANTIZED_RAW) {
      memcpy(values, from, block_bytes);
      from += block_bytes;
      continue;
    }
    for (size_t i = 0; i < QUANTIZED_VECTORS; i++, from += FLOAT_LANES) {
      vector offset =
          vector_from_uint8(vector_load(from, FLOAT_LANES)) | (INTEGER_MAKER_BITS & ~UINT8_MAX);
      vector_float32 multiples =
          (vector_float32)offset - (vector_float32)vector_of(INTEGER_MAKER_BITS);
      vector_store(values + i * FLOAT_LANES * format->size,
                   format->encode((vector)(multiples * float_with_exponent(step))),
                   FLOAT_LANES * format->size);
    }
  }
  if ((size_t)(end - from) != count * format->size)
    return false;
  memcpy(values, from, count * format->size);
  return true;
}

static size_t quantize(ecclDataType_t type, char *to, const char *values, size_t count) {
  enum { FLOAT16_MAX_EXPONENT = EXPONENT_BIAS + 15, FLOAT32_MAX_EXPONENT = 2 * EXPONENT_BIAS };
  if (type == ecclFloat16)
    return quantize_as(&format_float16, FLOAT16_MAX_EXPONENT, to, values, count);
  if (type == ecclBfloat16)
    return quantize_as(&format_bfloat16, FLOAT32_MAX_EXPONENT, to, values, count);
  return quantize_as(&format_float32, FLOAT32_MAX_EXPONENT, to, values, count);
}

static bool dequantize(ecclDataType_t type, char *values, size_t count, const char *from,
                       size_t bytes) {
  if (type == ecclFloat16)
    return dequantize_as(&format_float16, values, count, from, from + bytes);
  if (type == ecclBfloat16)
    return dequantize_as(&format_bfloat16, values, count, from, from + bytes);
  return dequantize_as(&format_float32, values, count, from, from + bytes);
}

#endif
