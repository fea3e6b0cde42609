/* Every kernel, for one instruction set. The including file defines ISA, ISA_NAME, VECTOR_BYTES,
 * TAKES_TAILS and the primitives of vector.h. */
#ifndef ECCL_REDUCE_KERNELS_TABLE_H
#define ECCL_REDUCE_KERNELS_TABLE_H

#include "reduce/isa.h"
#include "reduce/kernels/bfloat16.h"
#include "reduce/kernels/loop.h"

/* Unrolling costs compile time and code, so only the kernels in common use go in blocks. */
#define IN_BLOCKS true
#define IN_VECTORS false

#define DEFINE_KERNEL(name, source_format, result_format, combine, in_blocks)                      \
  static void name(const struct fold *fold, char *result, const void *const *sources,              \
                   int source_count, size_t begin, size_t end) {                                   \
    struct loop loop = {&(source_format), &(result_format),   combine,      result, sources,       \
                        source_count,     loop_divisor(fold), fold->partial};                      \
    loop_run(loop, begin, end, in_blocks);                                                         \
  }

#define DEFINE_PLAIN_KERNEL(name, format, combine, in_blocks)                                      \
  DEFINE_KERNEL(name, format, format, combine, in_blocks)

#define DEFINE_NARROW_KERNEL(name, format, combine, in_blocks)                                     \
  DEFINE_KERNEL(name##_from_wide, format_float32, format, combine, in_blocks)                      \
  DEFINE_KERNEL(name##_from_narrow, format, format, combine, in_blocks)                            \
  static void name(const struct fold *fold, char *result, const void *const *sources,              \
                   int source_count, size_t begin, size_t end) {                                   \
    reduce_kernel *kernel = fold->wide_sources ? name##_from_wide : name##_from_narrow;            \
    kernel(fold, result, sources, source_count, begin, end);                                       \
  }

#define DEFINE_INTEGER_KERNELS(bits)                                                               \
  DEFINE_PLAIN_KERNEL(sum_int##bits, format_int##bits, add_uint##bits, IN_BLOCKS)                  \
  DEFINE_PLAIN_KERNEL(prod_int##bits, format_int##bits, multiply_uint##bits, IN_VECTORS)           \
  DEFINE_PLAIN_KERNEL(max_int##bits, format_int##bits, maximum_int##bits, IN_VECTORS)              \
  DEFINE_PLAIN_KERNEL(min_int##bits, format_int##bits, minimum_int##bits, IN_VECTORS)              \
  DEFINE_PLAIN_KERNEL(max_uint##bits, format_int##bits, maximum_uint##bits, IN_VECTORS)            \
  DEFINE_PLAIN_KERNEL(min_uint##bits, format_int##bits, minimum_uint##bits, IN_VECTORS)

#define DEFINE_FLOAT_KERNELS(DEFINE, type, wide, sum_in_blocks)                                    \
  DEFINE(sum_##type, format_##type, add_##wide, sum_in_blocks)                                     \
  DEFINE(prod_##type, format_##type, multiply_##wide, IN_VECTORS)                                  \
  DEFINE(max_##type, format_##type, maximum_##wide, IN_VECTORS)                                    \
  DEFINE(min_##type, format_##type, minimum_##wide, IN_VECTORS)

DEFINE_INTEGER_KERNELS(8)
DEFINE_INTEGER_KERNELS(16)
DEFINE_INTEGER_KERNELS(32)
DEFINE_INTEGER_KERNELS(64)
DEFINE_PLAIN_KERNEL(and_bytes, format_int8, bit_and_uint32, IN_BLOCKS)
DEFINE_PLAIN_KERNEL(or_bytes, format_int8, bit_or_uint32, IN_BLOCKS)
DEFINE_PLAIN_KERNEL(xor_bytes, format_int8, bit_xor_uint32, IN_BLOCKS)
DEFINE_PLAIN_KERNEL(and_bool, format_bool, bit_and_uint32, IN_VECTORS)
DEFINE_PLAIN_KERNEL(or_bool, format_bool, bit_or_uint32, IN_VECTORS)
DEFINE_PLAIN_KERNEL(xor_bool, format_bool, bit_xor_uint32, IN_VECTORS)
DEFINE_FLOAT_KERNELS(DEFINE_NARROW_KERNEL, e4m3, float32, IN_VECTORS)
DEFINE_FLOAT_KERNELS(DEFINE_NARROW_KERNEL, e5m2, float32, IN_VECTORS)
DEFINE_FLOAT_KERNELS(DEFINE_NARROW_KERNEL, float16, float32, IN_BLOCKS)
DEFINE_FLOAT_KERNELS(DEFINE_NARROW_KERNEL, bfloat16, float32, IN_BLOCKS)
DEFINE_FLOAT_KERNELS(DEFINE_PLAIN_KERNEL, float32, float32, IN_BLOCKS)
DEFINE_FLOAT_KERNELS(DEFINE_PLAIN_KERNEL, float64, float64, IN_BLOCKS)
DEFINE_PLAIN_KERNEL(prod_complex64, format_complex64, multiply_complex64, IN_VECTORS)
DEFINE_PLAIN_KERNEL(prod_complex128, format_complex128, multiply_complex128, IN_VECTORS)

static void sum_bfloat16_in_pairs(const struct fold *fold, char *result, const void *const *sources,
                                  int source_count, size_t begin, size_t end) {
  if (!fold->wide_sources && !fold->partial)
    begin = bfloat16_sum_pairs(result, sources, source_count, loop_divisor(fold), begin, end);
  sum_bfloat16(fold, result, sources, source_count, begin, end);
}

#define ARITHMETIC_ENTRIES(sum, prod) [ecclSum] = (sum), [ecclAvg] = (sum), [ecclProd] = (prod)
#define ORDER_ENTRIES(max, min) [ecclMax] = (max), [ecclMin] = (min)
#define BIT_ENTRIES(type)                                                                          \
  [ecclBitAnd] = and_##type, [ecclBitOr] = or_##type, [ecclBitXor] = xor_##type
#define INTEGER_ROW(type, bits)                                                                    \
  {                                                                                                \
    ARITHMETIC_ENTRIES(sum_int##bits, prod_int##bits),                                             \
        ORDER_ENTRIES(max_##type##bits, min_##type##bits), BIT_ENTRIES(bytes)                      \
  }
#define FLOAT_ROW(type, sum)                                                                       \
  { ARITHMETIC_ENTRIES(sum, prod_##type), ORDER_ENTRIES(max_##type, min_##type) }

const struct reduce_isa ISA = {
    .name = ISA_NAME,
    .vector_bytes = VECTOR_BYTES,
    .kernels[ecclInt8] = INTEGER_ROW(int, 8),
    .kernels[ecclUint8] = INTEGER_ROW(uint, 8),
    .kernels[ecclInt16] = INTEGER_ROW(int, 16),
    .kernels[ecclUint16] = INTEGER_ROW(uint, 16),
    .kernels[ecclInt32] = INTEGER_ROW(int, 32),
    .kernels[ecclUint32] = INTEGER_ROW(uint, 32),
    .kernels[ecclInt64] = INTEGER_ROW(int, 64),
    .kernels[ecclUint64] = INTEGER_ROW(uint, 64),
    .kernels[ecclBool] = {[ecclSum] = or_bool,
                          [ecclProd] = and_bool,
                          ORDER_ENTRIES(or_bool, and_bool),
                          BIT_ENTRIES(bool)},
    .kernels[ecclFloat8e4m3] = FLOAT_ROW(e4m3, sum_e4m3),
    .kernels[ecclFloat8e5m2] = FLOAT_ROW(e5m2, sum_e5m2),
    .kernels[ecclFloat16] = FLOAT_ROW(float16, sum_float16),
    .kernels[ecclBfloat16] = FLOAT_ROW(bfloat16, sum_bfloat16_in_pairs),
    .kernels[ecclFloat32] = FLOAT_ROW(float32, sum_float32),
    .kernels[ecclFloat64] = FLOAT_ROW(float64, sum_float64),
    .kernels[ecclComplex64] = {ARITHMETIC_ENTRIES(sum_float32, prod_complex64)},
    .kernels[ecclComplex128] = {ARITHMETIC_ENTRIES(sum_float64, prod_complex128)},
};

#endif
