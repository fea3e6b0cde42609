/* Every kernel, for one instruction set. The including file defines ISA, ISA_NAME, VECTOR_BYTES and
 * the primitives of vector.h. */
#ifndef ECCL_REDUCE_KERNELS_TABLE_H
#define ECCL_REDUCE_KERNELS_TABLE_H

#include "reduce/isa.h"
#include "reduce/kernels/average.h"
#include "reduce/kernels/copy.h"
#include "reduce/kernels/loop.h"
#include "reduce/kernels/quantize.h"
#include "reduce/kernels/sum16.h"

#define KERNEL_PARAMETERS                                                                          \
  const struct reduction *reduction, char *result, const void *const *sources, int source_count,   \
      size_t bytes
#define KERNEL_ARGUMENTS reduction, result, sources, source_count, bytes

/* A kernel is two functions, because Clang needs one round of inlining to resolve the pointer to
 * the operation and another to inline that. The outer function is not inlined, so that a choice
 * between two kernels has no registers to save. */
#define DEFINE_KERNEL(name, from, to, combine, run)                                                \
  SPECIALISED void name##_body(KERNEL_PARAMETERS) {                                                \
    run(&(const struct loop){&format_##from, &format_##to, combine, result, sources, source_count, \
                             loop_divisor(reduction), reduction->partial, bytes, reduction,        \
                             .second_destination = reduction->second_destination});                \
  }                                                                                                \
  __attribute__((noinline)) static void name(KERNEL_PARAMETERS) {                                  \
    name##_body(KERNEL_ARGUMENTS);                                                                 \
  }

#define DEFINE_CHOICE(name, condition, if_true, if_false)                                          \
  static void name(KERNEL_PARAMETERS) {                                                            \
    ((condition) ? (if_true) : (if_false))(KERNEL_ARGUMENTS);                                      \
  }

/* Unrolling costs compile time and code, so it is kept for the sums in common use. */
#define DEFINE_PLAIN(name, type, combine) DEFINE_KERNEL(name, type, type, combine, loop_in_vectors)

#define DEFINE_UNROLLED(name, type, combine)                                                       \
  DEFINE_KERNEL(name##_of_pair, type, type, combine, loop_over_pair)                               \
  DEFINE_KERNEL(name##_of_any, type, type, combine, loop_in_blocks)                                \
  DEFINE_CHOICE(name, source_count == 2, name##_of_pair, name##_of_any)

#define DEFINE_SUM16(type, run_any)                                                                \
  DEFINE_KERNEL(sum_##type##_of_pair, type, type, add_float32, sum16_pair)                         \
  DEFINE_KERNEL(sum_##type##_of_any, type, type, add_float32, run_any)                             \
  DEFINE_CHOICE(sum_##type##_from_narrow, sum16_suits(reduction, source_count),                    \
                sum_##type##_of_pair, sum_##type##_of_any)

/* Completes the kernel of a type that accumulates in float32, given NAME_from_narrow, the kernel
 * for sources of the type itself. */
#define DEFINE_WITH_ACCUMULATOR_SOURCES(name, type, combine)                                       \
  DEFINE_KERNEL(name##_from_accumulators, float32, type, combine, loop_in_vectors)                 \
  DEFINE_CHOICE(name, reduction->sources_are_accumulators, name##_from_accumulators,               \
                name##_from_narrow)

#define DEFINE_NARROW(name, type, combine)                                                         \
  DEFINE_PLAIN(name##_from_narrow, type, combine)                                                  \
  DEFINE_WITH_ACCUMULATOR_SOURCES(name, type, combine)

#define DEFINE_INTEGERS(bits, DEFINE_SUM)                                                          \
  DEFINE_SUM(sum_int##bits, int##bits, add_uint##bits)                                             \
  DEFINE_PLAIN(prod_int##bits, int##bits, multiply_uint##bits)                                     \
  DEFINE_PLAIN(max_int##bits, int##bits, maximum_int##bits)                                        \
  DEFINE_PLAIN(min_int##bits, int##bits, minimum_int##bits)                                        \
  DEFINE_PLAIN(max_uint##bits, int##bits, maximum_uint##bits)                                      \
  DEFINE_PLAIN(min_uint##bits, int##bits, minimum_uint##bits)

#define DEFINE_FLOATS(type, accumulator, DEFINE_SUM, DEFINE_OTHER)                                 \
  DEFINE_SUM(sum_##type, type, add_##accumulator)                                                  \
  DEFINE_OTHER(prod_##type, type, multiply_##accumulator)                                          \
  DEFINE_OTHER(max_##type, type, maximum_##accumulator)                                            \
  DEFINE_OTHER(min_##type, type, minimum_##accumulator)

DEFINE_INTEGERS(8, DEFINE_PLAIN)
DEFINE_INTEGERS(16, DEFINE_PLAIN)
DEFINE_INTEGERS(32, DEFINE_UNROLLED)
DEFINE_INTEGERS(64, DEFINE_UNROLLED)
DEFINE_PLAIN(and_bytes, int8, bit_and_uint32)
DEFINE_PLAIN(or_bytes, int8, bit_or_uint32)
DEFINE_PLAIN(xor_bytes, int8, bit_xor_uint32)
DEFINE_PLAIN(and_booleans, boolean, bit_and_uint32)
DEFINE_PLAIN(or_booleans, boolean, bit_or_uint32)
DEFINE_PLAIN(xor_booleans, boolean, bit_xor_uint32)

DEFINE_SUM16(float16, loop_in_blocks)
DEFINE_SUM16(bfloat16, bfloat16_sum_any)
DEFINE_FLOATS(e4m3, float32, DEFINE_NARROW, DEFINE_NARROW)
DEFINE_FLOATS(e5m2, float32, DEFINE_NARROW, DEFINE_NARROW)
DEFINE_FLOATS(float16, float32, DEFINE_WITH_ACCUMULATOR_SOURCES, DEFINE_NARROW)
DEFINE_FLOATS(bfloat16, float32, DEFINE_WITH_ACCUMULATOR_SOURCES, DEFINE_NARROW)
DEFINE_FLOATS(float32, float32, DEFINE_UNROLLED, DEFINE_PLAIN)
DEFINE_FLOATS(float64, float64, DEFINE_UNROLLED, DEFINE_PLAIN)
DEFINE_PLAIN(prod_complex64, complex64, multiply_complex64)
DEFINE_PLAIN(prod_complex128, complex128, multiply_complex128)

#define ARITHMETIC(sum, prod) [ecclSum] = (sum), [ecclAvg] = (sum), [ecclProd] = (prod)
#define EXTREMES(max, min) [ecclMax] = (max), [ecclMin] = (min)
#define BITWISE(kind) [ecclBitAnd] = and_##kind, [ecclBitOr] = or_##kind, [ecclBitXor] = xor_##kind
#define INTEGER_ROW(type, bits)                                                                    \
  [ecclSum] = sum_int##bits, [ecclAvg] = average_##type, [ecclProd] = prod_int##bits,              \
  EXTREMES(max_##type, min_##type), BITWISE(bytes)
#define FLOAT_ROW(type) ARITHMETIC(sum_##type, prod_##type), EXTREMES(max_##type, min_##type)

const struct reduce_isa ISA = {
    .name = ISA_NAME,
    .vector_bytes = VECTOR_BYTES,
    .copy = copy_bytes,
    .swap = swap_bytes,
    .quantize = quantize,
    .dequantize = dequantize,
    .kernels[ecclInt8] = {INTEGER_ROW(int8, 8)},
    .kernels[ecclUint8] = {INTEGER_ROW(uint8, 8)},
    .kernels[ecclInt16] = {INTEGER_ROW(int16, 16)},
    .kernels[ecclUint16] = {INTEGER_ROW(uint16, 16)},
    .kernels[ecclInt32] = {INTEGER_ROW(int32, 32)},
    .kernels[ecclUint32] = {INTEGER_ROW(uint32, 32)},
    .kernels[ecclInt64] = {INTEGER_ROW(int64, 64)},
    .kernels[ecclUint64] = {INTEGER_ROW(uint64, 64)},
    .kernels[ecclBool] = {[ecclSum] = or_booleans,
                          [ecclProd] = and_booleans,
                          EXTREMES(or_booleans, and_booleans),
                          BITWISE(booleans)},
    .kernels[ecclFloat8e4m3] = {FLOAT_ROW(e4m3)},
    .kernels[ecclFloat8e5m2] = {FLOAT_ROW(e5m2)},
    .kernels[ecclFloat16] = {FLOAT_ROW(float16)},
    .kernels[ecclBfloat16] = {FLOAT_ROW(bfloat16)},
    .kernels[ecclFloat32] = {FLOAT_ROW(float32)},
    .kernels[ecclFloat64] = {FLOAT_ROW(float64)},
    .kernels[ecclComplex64] = {ARITHMETIC(sum_float32, prod_complex64)},
    .kernels[ecclComplex128] = {ARITHMETIC(sum_float64, prod_complex128)},
};

#endif
