#include "element.h"

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

const struct element_type element_types[] = {
    {"int8", "char", 1, KIND_SIGNED, 7, ecclInt8},
    {"uint8", NULL, 1, KIND_UNSIGNED, 8, ecclUint8},
    {"int32", "int", 4, KIND_SIGNED, 31, ecclInt32},
    {"uint32", NULL, 4, KIND_UNSIGNED, 32, ecclUint32},
    {"int64", NULL, 8, KIND_SIGNED, 53, ecclInt64},
    {"uint64", NULL, 8, KIND_UNSIGNED, 53, ecclUint64},
    {"half", "float16", 2, KIND_FLOAT, 11, ecclFloat16},
    {"float", "float32", 4, KIND_FLOAT, 24, ecclFloat32},
    {"double", "float64", 8, KIND_FLOAT, 53, ecclFloat64},
    {"bfloat16", NULL, 2, KIND_FLOAT, 8, ecclBfloat16},
    {"f8e4m3", "float8e4m3", 1, KIND_FLOAT, 4, ecclFloat8e4m3},
    {"f8e5m2", "float8e5m2", 1, KIND_FLOAT, 3, ecclFloat8e5m2},
    {"int16", NULL, 2, KIND_SIGNED, 15, ecclInt16},
    {"uint16", NULL, 2, KIND_UNSIGNED, 16, ecclUint16},
    {"bool", NULL, 1, KIND_BOOL, 1, ecclBool},
    {"complex64", NULL, 8, KIND_COMPLEX, 24, ecclComplex64},
    {"complex128", NULL, 16, KIND_COMPLEX, 53, ecclComplex128},
    {.name = NULL},
};

enum {
  BIT_KINDS = KIND_SIGNED | KIND_UNSIGNED | KIND_BOOL,
  ORDERED_KINDS = BIT_KINDS | KIND_FLOAT,
  ALL_KINDS = ORDERED_KINDS | KIND_COMPLEX,
  NUMBER_KINDS = ALL_KINDS & ~KIND_BOOL,
};

const struct reduction reductions[] = {
    {"sum", ADD, ALL_KINDS, .eccl = ecclSum},
    {"prod", MULTIPLY, ALL_KINDS, .eccl = ecclProd},
    {"max", MAXIMUM, ORDERED_KINDS, .eccl = ecclMax},
    {"min", MINIMUM, ORDERED_KINDS, .eccl = ecclMin},
    {"avg", AVERAGE, NUMBER_KINDS, .eccl = ecclAvg},
    {"mulsum", SCALED_ADD, NUMBER_KINDS, .eccl = ecclSum},
    {"band", BIT_AND, BIT_KINDS, .eccl = ecclBitAnd},
    {"bor", BIT_OR, BIT_KINDS, .eccl = ecclBitOr},
    {"bxor", BIT_XOR, BIT_KINDS, .eccl = ecclBitXor},
    {"function", BIT_XOR, BIT_KINDS, .is_function = true},
    {.name = NULL},
};

const struct element_type *element_type_named(const char *name) {
  for (const struct element_type *type = element_types; type->name; type++)
    if (!strcasecmp(name, type->name) || (type->alias && !strcasecmp(name, type->alias)))
      return type;
  return NULL;
}

const struct reduction *reduction_named(const char *name) {
  for (const struct reduction *reduction = reductions; reduction->name; reduction++)
    if (!strcasecmp(name, reduction->name))
      return reduction;
  return NULL;
}

void element_xor(const void *left, const void *right, void *out, size_t count, void *type) {
  size_t bytes = count * ((const struct element_type *)type)->size;
  for (size_t i = 0; i < bytes; i++)
    ((uint8_t *)out)[i] = ((const uint8_t *)left)[i] ^ ((const uint8_t *)right)[i];
}

static void store_bits(void *element, size_t size, uint64_t bits) {
  if (size == 1)
    memcpy(element, &(uint8_t){(uint8_t)bits}, size);
  else if (size == 2)
    memcpy(element, &(uint16_t){(uint16_t)bits}, size);
  else if (size == 4)
    memcpy(element, &(uint32_t){(uint32_t)bits}, size);
  else
    memcpy(element, &bits, size);
}

static uint64_t float_bits(double value, size_t size, int precision) {
  if (value == 0)
    return 0;
  int width = 8 * (int)size;
  int fraction_bits = precision - 1;
  int min_exponent = 2 - (1 << (width - precision - 1));
  int exponent = ilogb(value) > min_exponent ? ilogb(value) : min_exponent;
  /* The leading bit carries into the exponent field, which also covers subnormals and rounding up
   * to the next power of two. */
  uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
  uint64_t magnitude = ((uint64_t)(exponent - min_exponent) << fraction_bits) + significand;
  return (uint64_t)(value < 0) << (width - 1) | magnitude;
}

void element_store(const struct element_type *type, void *element, double complex value) {
  if (type->kind == KIND_COMPLEX) {
    size_t part = type->size / 2;
    store_bits(element, part, float_bits(creal(value), part, type->precision));
    store_bits((char *)element + part, part, float_bits(cimag(value), part, type->precision));
  } else if (type->kind == KIND_FLOAT) {
    store_bits(element, type->size, float_bits(creal(value), type->size, type->precision));
  } else {
    store_bits(element, type->size, (uint64_t)(int64_t)creal(value));
  }
}
