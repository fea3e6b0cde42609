#include "support/reference.h"

#include "support/random.h"

#include <complex.h>
#include <math.h>
#include <string.h>

const ecclDataType_t every_type[TYPE_COUNT] = {
    ecclInt8,    ecclUint8,      ecclInt16,      ecclUint16,    ecclInt32,     ecclUint32,
    ecclInt64,   ecclUint64,     ecclBool,       ecclFloat16,   ecclBfloat16,  ecclFloat32,
    ecclFloat64, ecclFloat8e4m3, ecclFloat8e5m2, ecclComplex64, ecclComplex128};

const ecclRedOp_t every_op[OP_COUNT] = {ecclSum,    ecclProd,  ecclMax,    ecclMin,   ecclAvg,
                                        ecclBitAnd, ecclBitOr, ecclBitXor, PREMUL_SUM};

static const struct format {
  enum { SIGNED, UNSIGNED, BOOLEAN, REAL, COMPLEX } kind;
  int size;
  int fraction_bits; /* of the real types that C lacks */
} formats[] = {
    [ecclInt8] = {SIGNED, 1, 0},       [ecclUint8] = {UNSIGNED, 1, 0},
    [ecclInt16] = {SIGNED, 2, 0},      [ecclUint16] = {UNSIGNED, 2, 0},
    [ecclInt32] = {SIGNED, 4, 0},      [ecclUint32] = {UNSIGNED, 4, 0},
    [ecclInt64] = {SIGNED, 8, 0},      [ecclUint64] = {UNSIGNED, 8, 0},
    [ecclFloat8e4m3] = {REAL, 1, 3},   [ecclFloat8e5m2] = {REAL, 1, 2},
    [ecclFloat16] = {REAL, 2, 10},     [ecclBfloat16] = {REAL, 2, 7},
    [ecclFloat32] = {REAL, 4, 0},      [ecclFloat64] = {REAL, 8, 0},
    [ecclComplex64] = {COMPLEX, 8, 0}, [ecclComplex128] = {COMPLEX, 16, 0},
    [ecclBool] = {BOOLEAN, 1, 0},
};

size_t element_size(ecclDataType_t type) {
  return formats[type].size;
}

bool is_real(ecclDataType_t type) {
  return formats[type].kind == REAL;
}

static bool is_integral(ecclDataType_t type) {
  return formats[type].kind <= BOOLEAN;
}

bool type_has_op(ecclDataType_t type, ecclRedOp_t op) {
  if (op == ecclBitAnd || op == ecclBitOr || op == ecclBitXor)
    return is_integral(type);
  if (op == ecclMax || op == ecclMin)
    return formats[type].kind != COMPLEX;
  return type != ecclBool || op == ecclSum || op == ecclProd;
}

/* ---- Elements in memory, which is little-endian ---- */

static unsigned sign_bit(const struct format *format) {
  return format->size == 1 ? 0x80 : 0x8000;
}

static int lowest_exponent(const struct format *format) {
  return 2 - (int)(sign_bit(format) >> format->fraction_bits) / 2;
}

static unsigned encode(const struct format *format, double value) {
  if (isnan(value))
    return sign_bit(format) - 1;
  int lowest = lowest_exponent(format);
  int exponent = ilogb(value) > lowest ? ilogb(value) : lowest;
  unsigned steps = (unsigned)nearbyint(ldexp(fabs(value), format->fraction_bits - exponent));
  unsigned magnitude = ((unsigned)(exponent - lowest) << format->fraction_bits) + steps;
  return signbit(value) ? sign_bit(format) | magnitude : magnitude;
}

static double decode(const struct format *format, unsigned bits) {
  unsigned one = 1U << format->fraction_bits;
  unsigned magnitude = bits & (sign_bit(format) - 1);
  /* In e4m3, all codes with the top exponent are numbers, except for the last code. */
  bool is_e4m3 = format == &formats[ecclFloat8e4m3];
  unsigned first_nan = sign_bit(format) - (is_e4m3 ? 1 : one - 1);
  if (magnitude >= first_nan)
    return NAN;
  int binade = magnitude < one ? 0 : (int)(magnitude / one) - 1;
  double value =
      ldexp(magnitude - binade * one, lowest_exponent(format) + binade - format->fraction_bits);
  return bits & sign_bit(format) ? -value : value;
}

void store_real(ecclDataType_t type, void *element, double value) {
  if (type == ecclFloat64)
    memcpy(element, &value, sizeof value);
  else if (type == ecclFloat32)
    memcpy(element, &(float){(float)value}, sizeof(float));
  else
    memcpy(element, &(unsigned){encode(&formats[type], value)}, element_size(type));
}

double load_real(ecclDataType_t type, const void *element) {
  union {
    double as_double;
    float as_float;
    unsigned bits;
  } value = {0};
  memcpy(&value, element, element_size(type));
  if (type == ecclFloat64)
    return value.as_double;
  return type == ecclFloat32 ? value.as_float : decode(&formats[type], value.bits);
}

static void store_number(ecclDataType_t type, void *element, double complex value) {
  if (type == ecclComplex128)
    memcpy(element, &value, sizeof value);
  else if (type == ecclComplex64)
    memcpy(element, &(float complex){(float complex)value}, sizeof(float complex));
  else
    store_real(type, element, creal(value));
}

/* ---- Integers and booleans, held in 64 bits ---- */

static uint64_t wrap(ecclDataType_t type, uint64_t value) {
  uint64_t top = UINT64_C(1) << (8 * element_size(type) - 1);
  value &= top | (top - 1);
  return formats[type].kind == SIGNED ? (value ^ top) - top : value;
}

static uint64_t integer_input(struct reduction reduction, uint64_t key, int rank) {
  uint64_t bits = mix(key, rank);
  /* With equal odds for each rank, nearly every OR would be true and every AND false. */
  if (reduction.type == ecclBool)
    return (bits % 8 == 0) ^ (key & 1);
  /* In a quarter of an average's elements, every rank is at or beside one end of the range. */
  if (reduction.op == ecclAvg && key % 4 == 0) {
    bool is_signed = formats[reduction.type].kind == SIGNED;
    uint64_t least = (uint64_t)is_signed << (8 * element_size(reduction.type) - 1);
    uint64_t inset = bits % 4 == 0;
    return wrap(reduction.type, key & 4 ? least + inset : ~least - inset);
  }
  /* Even factors would soon wrap a product to zero. */
  return wrap(reduction.type, reduction.op == ecclProd ? bits | 1 : bits);
}

static uint64_t integer_scalar(int rank) {
  return (uint64_t)rank + 2;
}

static uint64_t combine_integers(struct reduction reduction, uint64_t left, uint64_t right) {
  bool less =
      formats[reduction.type].kind == SIGNED ? (int64_t)left < (int64_t)right : left < right;
  switch (reduction.op) {
  case ecclProd:
    return left * right;
  case ecclMax:
    return less ? right : left;
  case ecclMin:
    return less ? left : right;
  case ecclBitAnd:
    return left & right;
  case ecclBitOr:
    return left | right;
  case ecclBitXor:
    return left ^ right;
  default:
    return reduction.type == ecclBool ? left | right : left + right;
  }
}

static uint64_t mean_of_integers(struct reduction reduction, uint64_t key, int ranks) {
  __int128_t sum = 0;
  for (int rank = 0; rank < ranks; rank++) {
    uint64_t term = integer_input(reduction, key, rank);
    sum += formats[reduction.type].kind == SIGNED ? (int64_t)term : (__int128_t)term;
  }
  return (uint64_t)(sum / ranks);
}

static uint64_t reduce_integers(struct reduction reduction, uint64_t key, int ranks) {
  if (reduction.op == ecclAvg)
    return mean_of_integers(reduction, key, ranks);
  uint64_t result = 0;
  for (int rank = 0; rank < ranks; rank++) {
    uint64_t term = integer_input(reduction, key, rank);
    if (reduction.op == PREMUL_SUM)
      term *= integer_scalar(rank);
    result = wrap(reduction.type, rank == 0 ? term : combine_integers(reduction, result, term));
  }
  return result;
}

/* ---- Real and complex numbers ---- */

static double nonzero_integer(uint64_t bits) {
  return (double)(bits % 8 + 1) * (bits & 8 ? -1 : 1);
}

/* Exact inputs fit float8, and none leads to a zero whose sign depends on the order. */
static double complex number_input(struct reduction reduction, uint64_t key, int rank) {
  static const double real_factors[] = {0.5, -1, 1, 1.5};
  static const double complex_scales[] = {0.5, -1, 1, 2};
  uint64_t bits = mix(key, rank);
  if (reduction.inexact) {
    char element[MAX_ELEMENT_BYTES];
    double scaled = ldexp((double)(int64_t)bits, -63 - (int)(bits % 12));
    store_real(reduction.type, element, reduction.op == ecclProd ? 1 + scaled / 2 : scaled);
    return load_real(reduction.type, element);
  }
  if (is_real(reduction.type))
    return reduction.op == ecclProd ? real_factors[bits % 4] : nonzero_integer(bits);
  if (reduction.op == ecclProd)
    return complex_scales[bits % 4] * (1 + 2 * I);
  return nonzero_integer(bits) + nonzero_integer(bits >> 8) * I;
}

static double complex number_scalar(ecclDataType_t type, int rank) {
  static const double scalars[] = {2, -1, 0.5, 3, -2, 1.5, -0.5, 1, -3};
  return is_real(type) ? scalars[rank] : scalars[rank] + I;
}

static double complex combine_numbers(ecclRedOp_t op, double complex left, double complex right) {
  switch (op) {
  case ecclProd:
    return left * right;
  case ecclMax:
    return fmax(creal(left), creal(right));
  case ecclMin:
    return fmin(creal(left), creal(right));
  default:
    return left + right;
  }
}

/* A double is wide enough that rounding to it first never changes a float's +, * or /. */
static double complex accumulate(ecclDataType_t type, double complex value) {
  return is_real(type) && type != ecclFloat64 ? (float)creal(value) : value;
}

static double complex reduce_numbers(struct reduction reduction, uint64_t key, int ranks) {
  double complex result = 0;
  for (int rank = 0; rank < ranks; rank++) {
    double complex term = number_input(reduction, key, rank);
    if (reduction.op == PREMUL_SUM)
      term *= number_scalar(reduction.type, rank);
    result = rank == 0 ? term : combine_numbers(reduction.op, result, term);
    result = accumulate(reduction.type, result);
  }
  if (reduction.op != ecclAvg)
    return result;
  return accumulate(reduction.type, creal(result) / ranks + cimag(result) / ranks * I);
}

void reference_input(struct reduction reduction, uint64_t key, int rank, void *element) {
  if (is_integral(reduction.type))
    memcpy(element, &(uint64_t){integer_input(reduction, key, rank)}, element_size(reduction.type));
  else
    store_number(reduction.type, element, number_input(reduction, key, rank));
}

void reference_scalar(ecclDataType_t type, int rank, void *element) {
  if (is_integral(type))
    memcpy(element, &(uint64_t){integer_scalar(rank)}, element_size(type));
  else
    store_number(type, element, number_scalar(type, rank));
}

void reference_result(struct reduction reduction, uint64_t key, int ranks, void *element) {
  if (is_integral(reduction.type))
    memcpy(element, &(uint64_t){reduce_integers(reduction, key, ranks)},
           element_size(reduction.type));
  else
    store_number(reduction.type, element, reduce_numbers(reduction, key, ranks));
}
