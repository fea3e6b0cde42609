/* The reduction operations, on two vectors of the accumulator type. */
#ifndef ECCL_REDUCE_KERNELS_OPERATIONS_H
#define ECCL_REDUCE_KERNELS_OPERATIONS_H

#include "reduce/kernels/vector.h"

typedef vector operation(vector left, vector right);

/* `expression` sees the operands as `a` and `b`, with lanes of `type`. */
#define DEFINE_OPERATION(name, type, expression)                                                   \
  static inline vector name##_##type(vector left, vector right) {                                  \
    vector_##type a = (vector_##type)left;                                                         \
    vector_##type b = (vector_##type)right;                                                        \
    return (vector)(expression);                                                                   \
  }

DEFINE_OPERATION(bit_and, uint32, (a & b))
DEFINE_OPERATION(bit_or, uint32, (a | b))
DEFINE_OPERATION(bit_xor, uint32, (a ^ b))

/* Unsigned sums and products wrap, and have the same bits as signed ones. */
#define DEFINE_INTEGER_OPERATIONS(bits)                                                            \
  DEFINE_OPERATION(add, uint##bits, (a + b))                                                       \
  DEFINE_OPERATION(multiply, uint##bits, (a * b))                                                  \
  DEFINE_OPERATION(minimum, uint##bits, VECTOR_SELECT(a < b, a, b))                                \
  DEFINE_OPERATION(maximum, uint##bits, VECTOR_SELECT(a > b, a, b))                                \
  DEFINE_OPERATION(minimum, int##bits, VECTOR_SELECT(a < b, a, b))                                 \
  DEFINE_OPERATION(maximum, int##bits, VECTOR_SELECT(a > b, a, b))

DEFINE_INTEGER_OPERATIONS(8)
DEFINE_INTEGER_OPERATIONS(16)
DEFINE_INTEGER_OPERATIONS(32)
DEFINE_INTEGER_OPERATIONS(64)

/* If neither operand is less than the other, the minimum is their bitwise OR. That gives a NaN if
 * either is a NaN, and -0 for zeros of both signs. The maximum is the negated minimum of the
 * negated operands. */
#define DEFINE_FLOAT_OPERATIONS(type)                                                              \
  DEFINE_OPERATION(add, type, (a + b))                                                             \
  DEFINE_OPERATION(multiply, type, (a * b))                                                        \
  DEFINE_OPERATION(minimum, type, (left & ~(vector)(b < a)) | (right & ~(vector)(a < b)))          \
  DEFINE_OPERATION(maximum, type, -(vector_##type)minimum_##type((vector)(-a), (vector)(-b)))

DEFINE_FLOAT_OPERATIONS(float32)
DEFINE_FLOAT_OPERATIONS(float64)

/* The textbook complex product, without C's special cases for infinities. Real parts are in the
 * even lanes. */
#define DEFINE_COMPLEX_PRODUCT(name, lanes)                                                        \
  static inline vector name(vector left, vector right) {                                           \
    lanes a = (lanes)left;                                                                         \
    lanes b = (lanes)right;                                                                        \
    lanes real = a;                                                                                \
    lanes imaginary = a;                                                                           \
    lanes b_times_i = b;                                                                           \
    for (size_t lane = 0; lane < sizeof a / sizeof a[0]; lane += 2) {                              \
      real[lane + 1] = a[lane];                                                                    \
      imaginary[lane] = a[lane + 1];                                                               \
      b_times_i[lane] = -b[lane + 1];                                                              \
      b_times_i[lane + 1] = b[lane];                                                               \
    }                                                                                              \
    return (vector)(real * b + imaginary * b_times_i);                                             \
  }

DEFINE_COMPLEX_PRODUCT(multiply_complex64, vector_float32)
DEFINE_COMPLEX_PRODUCT(multiply_complex128, vector_float64)

#endif
