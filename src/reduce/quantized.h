/* The format of floats that are rounded to 8 bits. Shared by reduce/ and its kernels.
 *
 * Each block of QUANTIZED_BLOCK values is one byte for its step, a power of two, and then each
 * value as a multiple of that step, from -127 to 127. The step is the smallest that reaches the
 * block's largest magnitude M, so a value changes by less than M / 127. Such multiples are exact in
 * every type, and rounding them again changes nothing.
 *
 * A block that has an infinity or a NaN, or whose step or values could overflow or be subnormal, is
 * the byte QUANTIZED_RAW and then its values unchanged. So are the values after the last block. */
#ifndef ECCL_REDUCE_QUANTIZED_H
#define ECCL_REDUCE_QUANTIZED_H

#include "reduce/type.h"

#define QUANTIZED_BLOCK 32
#define QUANTIZED_RAW 0

static inline bool type_can_be_quantized(ecclDataType_t type) {
  return type == ecclFloat32 || type == ecclBfloat16 || type == ecclFloat16;
}

/* The most bytes that values of `bytes` can take. */
#define QUANTIZED_MAX_BYTES(bytes) ((bytes) + (bytes) / QUANTIZED_BLOCK)

/* Returns the bytes that it has written. */
typedef size_t quantize_kernel(ecclDataType_t type, char *to, const char *values, size_t count);
/* Returns false unless the `bytes` at `from` hold exactly `count` values. */
typedef bool dequantize_kernel(ecclDataType_t type, char *values, size_t count, const char *from,
                               size_t bytes);

#endif
