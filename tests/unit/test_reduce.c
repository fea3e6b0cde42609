/* The kernels of every instruction set against a scalar reference, bit for bit. */
#include "base/nontemporal.h"
#include "reduce/float_mode.h"
#include "reduce/isa.h"
#include "reduce/reduce.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH(item, array)                                                                      \
  for (const __typeof__(*(array)) *(item) = (array); (item) < (array) + LENGTH(array); (item)++)
#define MAX_SOURCES 2000

enum kind { SIGNED, UNSIGNED, BOOLEAN, REAL, COMPLEX };

/* An element, or one part of a complex element. For floats it also has the bit layout and the
 * canonical NaN. */
static const struct type {
  ecclDataType_t id;
  enum kind kind;
  size_t size;
  int fraction_bits, bias;
  uint64_t overflow, nan;
} types[] = {
    {ecclFloat32, REAL, 4, 23, 127, 0x7f800000, 0x7fc00000},
    {ecclFloat64, REAL, 8, 52, 1023, 0x7ff0000000000000, 0x7ff8000000000000},
    {ecclComplex64, COMPLEX, 4, 23, 127, 0x7f800000, 0x7fc00000},
    {ecclComplex128, COMPLEX, 8, 52, 1023, 0x7ff0000000000000, 0x7ff8000000000000},
    {ecclFloat16, REAL, 2, 10, 15, 0x7c00, 0x7e00},
    {ecclBfloat16, REAL, 2, 7, 127, 0x7f80, 0x7fc0},
    {ecclFloat8e4m3, REAL, 1, 3, 7, 0x7f, 0x7f},
    {ecclFloat8e5m2, REAL, 1, 2, 15, 0x7c, 0x7e},
    {ecclInt8, SIGNED, 1, 0, 0, 0, 0},
    {ecclUint8, UNSIGNED, 1, 0, 0, 0, 0},
    {ecclInt16, SIGNED, 2, 0, 0, 0, 0},
    {ecclUint16, UNSIGNED, 2, 0, 0, 0, 0},
    {ecclInt32, SIGNED, 4, 0, 0, 0, 0},
    {ecclUint32, UNSIGNED, 4, 0, 0, 0, 0},
    {ecclInt64, SIGNED, 8, 0, 0, 0, 0},
    {ecclUint64, UNSIGNED, 8, 0, 0, 0, 0},
    {ecclBool, BOOLEAN, 1, 0, 0, 0, 0},
};
static const struct type *const float32 = &types[0];
static const ecclRedOp_t ops[] = {ecclSum, ecclProd,   ecclMax,   ecclMin,
                                  ecclAvg, ecclBitAnd, ecclBitOr, ecclBitXor};

static bool is_narrow(const struct type *type) {
  return type->kind == REAL && type->size < 4;
}
static size_t parts_of(const struct type *type) {
  return type->kind == COMPLEX ? 2 : 1;
}
static uint64_t sign_of(const struct type *type) {
  return 1ULL << (8 * type->size - 1);
}
static const struct type *accumulator_type_if(bool is_accumulator, const struct type *type) {
  return is_accumulator && is_narrow(type) ? float32 : type;
}

static uint64_t get(const struct type *type, const void *array, size_t index) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)array + index * type->size, type->size);
  return type->kind == SIGNED ? (bits ^ sign_of(type)) - sign_of(type) : bits;
}

static void put(const struct type *type, void *array, size_t index, uint64_t bits) {
  memcpy((char *)array + index * type->size, &bits, type->size);
}

union pun {
  uint64_t bits;
  float single;
  double twice;
};

/* The value of a narrow float's code, as if the format had no infinity or NaN. */
static double magnitude_of(const struct type *type, uint64_t code) {
  uint64_t one = 1ULL << type->fraction_bits;
  uint64_t exponent = code < one ? 1 : code >> type->fraction_bits;
  union pun unit = {(exponent + 1023 - type->bias - type->fraction_bits) << 52};
  return (double)(code < one ? code : one | (code & (one - 1))) * unit.twice;
}

static double decode(const struct type *type, uint64_t bits) {
  uint64_t code = bits & ~sign_of(type);
  if (!is_narrow(type))
    return type->size == 4 ? (union pun){bits}.single : (union pun){bits}.twice;
  if (code > type->overflow || code == type->nan)
    return NAN;
  return (code == bits ? 1 : -1) * (code == type->overflow ? INFINITY : magnitude_of(type, code));
}

/* Narrow codes are found by searching for the nearest. */
static uint64_t encode(const struct type *type, double value) {
  if (isnan(value))
    return type->nan;
  if (!is_narrow(type))
    return type->size == 4 ? (uint32_t)(union pun){.single = (float)value}.bits
                           : (union pun){.twice = value}.bits;
  double twice = signbit(value) ? -2 * value : 2 * value;
  uint64_t low = 0;
  for (uint64_t high = type->overflow; low < high;) {
    uint64_t middle = (low + high) / 2;
    double boundary = magnitude_of(type, middle) + magnitude_of(type, middle + 1);
    if (twice < boundary || (twice == boundary && middle % 2 == 0))
      high = middle;
    else
      low = middle + 1;
  }
  return signbit(value) && low != type->nan ? low | sign_of(type) : low;
}

/* Rounding the double result to float gives the float result. The volatile prevents fused
 * operations. */
static double rounded(const struct type *type, double value) {
  volatile double result = type->size == 8 ? value : (float)value;
  return result;
}

static double combine_reals(ecclRedOp_t op, double a, double b) {
  if (op != ecclMax && op != ecclMin)
    return op == ecclProd ? a * b : a + b;
  if (isnan(a) || isnan(b))
    return NAN;
  bool a_is_less = a < b || (a == b && signbit(a));
  return a_is_less == (op == ecclMin) ? a : b;
}

static uint64_t combine_integers(enum kind kind, ecclRedOp_t op, uint64_t a, uint64_t b) {
  bool a_is_less = kind == SIGNED ? (int64_t)a < (int64_t)b : a < b;
  switch (op) {
  case ecclProd:
    return a * b;
  case ecclMax:
    return a_is_less ? b : a;
  case ecclMin:
    return a_is_less ? a : b;
  case ecclBitAnd:
    return a & b;
  case ecclBitOr:
    return a | b;
  case ecclBitXor:
    return a ^ b;
  default:
    return kind == BOOLEAN ? a | b : a + b;
  }
}

struct trial {
  const struct type *type;
  struct reduction reduction;
  int source_count;
  size_t count;
  const void *const *sources;
};

static int divisor_of(const struct reduction *reduction) {
  return reduction->op == ecclAvg && !reduction->partial ? reduction->ranks : 1;
}

static bool is_integer_average(const struct type *type, ecclRedOp_t op) {
  return type->kind <= UNSIGNED && op == ecclAvg;
}

static __int128_t value_of(const struct type *type, uint64_t bits) {
  return type->kind == SIGNED ? (int64_t)bits : (__int128_t)bits;
}

static void expect_mean(const struct trial *trial, void *result, size_t index) {
  __int128_t sum = 0;
  for (int source = 0; source < trial->source_count; source++)
    sum += value_of(trial->type, get(trial->type, trial->sources[source], index));
  put(trial->type, result, index, (uint64_t)(sum / trial->reduction.ranks));
}

static void expect_integer(const struct trial *trial, void *result, size_t index) {
  const struct type *type = trial->type;
  uint64_t total = 0;
  for (int source = 0; source < trial->source_count; source++) {
    uint64_t next = get(type, trial->sources[source], index);
    next = type->kind == BOOLEAN ? next != 0 : next;
    total = source == 0 ? next : combine_integers(type->kind, trial->reduction.op, total, next);
  }
  put(type, result, index, total);
}

static void expect_float(const struct trial *trial, void *result, size_t index) {
  const struct type *type = trial->type;
  const struct type *from = accumulator_type_if(trial->reduction.sources_are_accumulators, type);
  const struct type *to = accumulator_type_if(trial->reduction.partial, type);
  size_t parts = parts_of(type);
  double total[2] = {0};
  for (int source = 0; source < trial->source_count; source++) {
    double next[2] = {0};
    for (size_t part = 0; part < parts; part++)
      next[part] = decode(from, get(from, trial->sources[source], index * parts + part));
    if (source == 0) {
      memcpy(total, next, sizeof total);
    } else if (parts == 2 && trial->reduction.op == ecclProd) {
      double real = rounded(type, total[0] * next[0]) - rounded(type, total[1] * next[1]);
      double imaginary = rounded(type, total[0] * next[1]) + rounded(type, total[1] * next[0]);
      total[0] = rounded(type, real);
      total[1] = rounded(type, imaginary);
    } else {
      for (size_t part = 0; part < parts; part++)
        total[part] = rounded(type, combine_reals(trial->reduction.op, total[part], next[part]));
    }
  }
  for (size_t part = 0; part < parts; part++)
    put(to, result, index * parts + part,
        encode(to, rounded(type, total[part] / divisor_of(&trial->reduction))));
}

static size_t result_bytes(const struct trial *trial) {
  return trial->count * parts_of(trial->type) *
         accumulator_type_if(trial->reduction.partial, trial->type)->size;
}

static char *expected_result(const struct trial *trial) {
  char *expected = malloc(result_bytes(trial) + 1);
  for (size_t i = 0; i < trial->count; i++) {
    if (is_integer_average(trial->type, trial->reduction.op))
      expect_mean(trial, expected, i);
    else
      (trial->type->kind >= REAL ? expect_float : expect_integer)(trial, expected, i);
  }
  return expected;
}

static uint64_t random_bits(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return state ^ (state >> 32);
}

/* Boundary values, any bits at all, and values near 1, whose sums and products have to round. */
static uint64_t random_element(const struct type *type) {
  uint64_t one = 1ULL << type->fraction_bits;
  uint64_t choices[] = {0,
                        1,
                        2,
                        one - 1,
                        one,
                        type->overflow - 1,
                        type->overflow,
                        type->overflow + 1,
                        sign_of(type) - 1,
                        random_bits(),
                        random_bits()};
  uint64_t choice = random_bits() % (type->kind >= REAL ? 40 : LENGTH(choices));
  uint64_t bits = choice < LENGTH(choices) ? choices[choice]
                                           : (type->bias - 2) * one + random_bits() % (4 * one);
  return bits ^ (random_bits() & sign_of(type));
}

/* At an odd address, and ending where its allocation does, so that a sanitizer sees any overrun. */
static char *random_array(const struct type *type, size_t count) {
  char *allocation = malloc(count * parts_of(type) * type->size + 1);
  char *array = allocation + 1;
  for (size_t i = 0; i < count * parts_of(type); i++)
    put(type, array, i, random_element(type));
  return array;
}

#ifdef __x86_64__
#define NON_DEFAULT_MODE (_MM_FLUSH_ZERO_ON | _MM_ROUND_UP | 0x40 /* subnormal inputs are zero */)
#else
#define NON_DEFAULT_MODE (1 << 24 /* flush to zero */ | 1 << 22 /* round upwards */)
#endif

/* Without an `isa`, the library chooses. A third of the reductions start in a non-default
 * floating-point mode. */
static void check(const struct reduce_isa *isa, const struct trial *trial, void *result) {
  char *expected = expected_result(trial);
  float_mode mode = random_bits() % 3 == 0 ? NON_DEFAULT_MODE : FLOAT_MODE_DEFAULT;
  float_mode_set(mode);
  if (isa)
    reduce_n_with(&trial->reduction, result, trial->sources, trial->source_count, trial->count,
                  isa);
  else
    reduce_n(&trial->reduction, result, trial->sources, trial->source_count, trial->count);
  float_mode mode_after = float_mode_get();
  float_mode_set(FLOAT_MODE_DEFAULT);

  assert_true(mode == FLOAT_MODE_DEFAULT ? float_mode_is_default(mode_after) : mode_after == mode);
  if (memcmp(result, expected, result_bytes(trial)) != 0)
    print_error("%s of %d x %zu %s, accumulator sources %d, partial %d\n",
                reduce_op_name(trial->reduction.op), trial->source_count, trial->count,
                type_name(trial->reduction.type), trial->reduction.sources_are_accumulators,
                trial->reduction.partial);
  assert_memory_equal(result, expected, result_bytes(trial));
  if (trial->reduction.second_destination)
    assert_memory_equal(trial->reduction.second_destination, expected, result_bytes(trial));
  free(expected);
}

/* Half of the reductions that can be in place are. */
static void check_random(const struct reduce_isa *isa, const struct type *type,
                         struct reduction reduction, int source_count, size_t count) {
  static const int ranks[] = {1, 2, 3, 7, 8, 200, 4096, 70000};
  const struct type *from = accumulator_type_if(reduction.sources_are_accumulators, type);
  const struct type *to = accumulator_type_if(reduction.partial, type);
  char *arrays[MAX_SOURCES + 1];
  for (int i = 0; i <= source_count; i++)
    arrays[i] = random_array(i < source_count ? from : to, count);
  reduction.ranks =
      is_integer_average(type, reduction.op) ? source_count : ranks[random_bits() % LENGTH(ranks)];
  bool in_place = from == to && random_bits() % 2;
  char *result = arrays[in_place ? (int)(random_bits() % source_count) : source_count];
  char *second_destination = reduction.second_destination =
      random_bits() % 2 ? random_array(to, count) : NULL;
  check(isa, &(struct trial){type, reduction, source_count, count, (const void *const *)arrays},
        result);
  if (second_destination)
    free(second_destination - 1);
  for (int i = 0; i <= source_count; i++)
    free(arrays[i] - 1);
}

static void check_nontemporal(const struct reduce_isa *isa, const struct type *type, int form) {
  enum { COUNT = 319, CAPACITY = 320 * TYPE_MAX_SIZE };
  static _Alignas(NONTEMPORAL_UNIT) char result[CAPACITY];
  static _Alignas(NONTEMPORAL_UNIT) char second_destination[CAPACITY];
  char *arrays[3];
  struct reduction reduction = {type->id,
                                type->kind >= REAL ? ecclAvg : ecclSum,
                                .partial = form & 1,
                                .ranks = 3,
                                .second_destination = second_destination,
                                .result_is_nontemporal = true,
                                .second_is_nontemporal = form & 2};
  for (size_t i = 0; i < LENGTH(arrays); i++)
    arrays[i] = random_array(type, COUNT);
  check(isa, &(struct trial){type, reduction, 2 + form / 4, COUNT, (const void *const *)arrays},
        result);
  for (size_t i = 0; i < LENGTH(arrays); i++)
    free(arrays[i] - 1);
}

static const struct reduce_isa *isa_or_skip(void **state) {
  if (*state && !reduce_isa_available(*state))
    skip();
  return *state;
}

static void test_every_form(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  FOR_EACH(type, types) {
    FOR_EACH(op, ops) {
      for (int form = 0; form < 16 && reduce_supports(type->id, *op); form++) {
        struct reduction reduction = {
            .type = type->id, .op = *op, .sources_are_accumulators = form & 1, .partial = form & 2};
        /* test_integer_averages has the forms with partial sums. */
        if (form % 4 == 0 || !is_integer_average(type, *op))
          check_random(isa, type, reduction, 1 + form / 4, 319);
      }
    }
    for (int form = 0; form < 8 && reduce_supports(type->id, ecclAvg); form++)
      check_nontemporal(isa, type, form);
    if (reduce_supports(type->id, ecclSum))
      check_random(isa, type, (struct reduction){.type = type->id, .op = ecclSum}, 2,
                   2100 + random_bits() % 3000);
  }
}

static void test_every_length(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  FOR_EACH(type, types) {
    FOR_EACH(op, ops) {
      size_t longest = (*op == ecclSum ? 520 : 130) / type_accumulator_size(type->id, ecclSum);
      for (size_t count = 0; count <= longest && reduce_supports(type->id, *op); count++)
        check_random(isa, type, (struct reduction){.type = type->id, .op = *op}, 2, count);
    }
    check_random(isa, type, (struct reduction){.type = type->id, .op = ecclSum}, MAX_SOURCES, 3);
  }
}

/* One rank has `lone` and all others `common`, whose sum is built from partial sums by doubling. */
static void check_mean(const struct reduce_isa *isa, const struct type *type, int ranks,
                       const char *common, const char *lone, size_t count) {
  size_t accumulator_bytes = count * type_accumulator_size(type->id, ecclAvg);
  char *multiple = malloc(accumulator_bytes);
  char *sum = malloc(accumulator_bytes);
  char *means = random_array(type, count);
  struct reduction reduction = {type->id, ecclAvg, .partial = true, .ranks = ranks};
  reduce_n_with(&reduction, multiple, (const void *[]){common}, 1, count, isa);
  reduce_n_with(&reduction, sum, (const void *[]){lone}, 1, count, isa);
  reduction.sources_are_accumulators = true;
  for (int others = ranks - 1; others; others /= 2) {
    if (others % 2)
      reduce_n_with(&reduction, sum, (const void *[]){sum, multiple}, 2, count, isa);
    reduce_n_with(&reduction, multiple, (const void *[]){multiple, multiple}, 2, count, isa);
  }
  reduction.partial = false;
  reduce_n_with(&reduction, means, (const void *[]){sum}, 1, count, isa);
  for (size_t i = 0; i < count; i++) {
    __int128_t total =
        (ranks - 1) * value_of(type, get(type, common, i)) + value_of(type, get(type, lone, i));
    assert_int_equal(get(type, means, i), (uint64_t)(total / ranks));
  }
  free(multiple);
  free(sum);
  free(means - 1);
}

/* The first elements pair the ends of the range and their neighbours: the largest sums, and the
 * means that come closest to a whole number. */
static void test_integer_averages(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  enum { COUNT = 601 };
  static const int ranks[] = {1, 2, 3, 7, 257, 6000, REDUCE_MAX_RANKS - 1, REDUCE_MAX_RANKS};
  FOR_EACH(type, types) {
    if (!is_integer_average(type, ecclAvg))
      continue;
    uint64_t least = type->kind == SIGNED ? sign_of(type) : 0;
    const uint64_t ends[] = {least, least + 1, ~least - 1, ~least};
    char *common = random_array(type, COUNT);
    char *lone = random_array(type, COUNT);
    for (size_t i = 0; i < LENGTH(ends) * LENGTH(ends); i++) {
      put(type, common, i, ends[i / LENGTH(ends)]);
      put(type, lone, i, ends[i % LENGTH(ends)]);
    }
    FOR_EACH(count, ranks) {
      check_mean(isa, type, *count, common, lone, COUNT);
    }
    free(common - 1);
    free(lone - 1);
  }
}

/* Widens every code, and rounds the floats at and beside each point halfway between two codes. */
static void test_every_conversion(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  static float source[3 << 16];
  static float result[LENGTH(source)];
  const void *sources[] = {source};
  FOR_EACH(type, types) {
    if (!is_narrow(type))
      continue;
    size_t codes = 2 * sign_of(type);
    for (size_t code = 0; code < codes; code++)
      put(type, source, code, code);
    check(isa,
          &(struct trial){
              type, {.type = type->id, .op = ecclSum, .partial = true}, 1, codes, sources},
          result);
    for (size_t i = 0; i < 3 * codes; i++) {
      size_t code = i / 3 % sign_of(type);
      double halfway = (magnitude_of(type, code) + magnitude_of(type, code + 1)) / 2;
      put(float32, source, i, encode(float32, code == i / 3 ? halfway : -halfway) + i % 3 - 1);
    }
    check(isa,
          &(struct trial){type,
                          {.type = type->id, .op = ecclSum, .sources_are_accumulators = true},
                          1,
                          3 * codes,
                          sources},
          result);
  }
}

/* Sums of two 16-bit float arrays have a loop of their own. Random data would have a NaN in
 * nearly every block of it. */
static void test_long_sums_of_16_bit_floats(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  enum { COUNT = 1 << 16 };
  static _Alignas(NONTEMPORAL_UNIT) uint16_t arrays[3][COUNT];
  FOR_EACH(type, types) {
    for (int form = 0; form < 11 && type->kind == REAL && type->size == 2; form++) {
      for (size_t i = 0; i < COUNT; i++) {
        /* Every finite code, paired with a value of similar size so that the sum has to be
         * rounded. */
        uint64_t magnitude = i / 2 % type->overflow;
        uint64_t partner =
            (magnitude ^ random_bits() % (16U << type->fraction_bits)) % type->overflow;
        arrays[0][i] = (uint16_t)(magnitude | (i % 2 ? sign_of(type) : 0));
        arrays[1][i] = (uint16_t)(partner | (random_bits() & sign_of(type)));
      }
      if (form & 2)
        arrays[1][random_bits() % COUNT] = (uint16_t)(sign_of(type) | (type->overflow + 1));
      struct reduction reduction = {type->id,
                                    form < 8 ? ecclSum : ecclAvg,
                                    .ranks = 2,
                                    .second_destination = form & 1 ? arrays[1] : NULL,
                                    .result_is_nontemporal = form & 4,
                                    .second_is_nontemporal = form % 4 == 1 && form > 1};
      check(isa, &(struct trial){type, reduction, 2, COUNT, (const void *[]){arrays[0], arrays[1]}},
            arrays[2]);
    }
  }
}

/* Long buffers are visited in parts, whose number and distance depend on the length. */
static size_t next_length(size_t bytes) {
  return bytes + (bytes < KIB ? 1 : 1 + random_bits() % 500);
}

static void test_copy_and_swap(void **state) {
  const struct reduce_isa *isa = isa_or_skip(state);
  enum { TO, SLOT, FROM, ARRAYS, LONGEST = 20 * KIB };
  static char arrays[ARRAYS][LONGEST + 2 * CACHE_LINE];
  static char expected[ARRAYS][LONGEST + 2 * CACHE_LINE];
  for (size_t bytes = 0; bytes < LONGEST; bytes = next_length(bytes)) {
    size_t at[ARRAYS];
    for (int array = 0; array < ARRAYS; array++) {
      at[array] = random_bits() % CACHE_LINE;
      for (size_t i = 0; i < bytes + CACHE_LINE; i++)
        expected[array][i] = arrays[array][i] = (char)random_bits();
    }
    memcpy(&expected[TO][at[TO]], &arrays[SLOT][at[SLOT]], bytes);
    if (random_bits() % 2) {
      isa->copy(&arrays[TO][at[TO]], &arrays[SLOT][at[SLOT]], bytes, random_bits() % 2);
    } else {
      memcpy(&expected[SLOT][at[SLOT]], &arrays[FROM][at[FROM]], bytes);
      isa->swap(&arrays[TO][at[TO]], &arrays[SLOT][at[SLOT]], &arrays[FROM][at[FROM]], bytes,
                random_bits() % 2);
    }
    assert_int_equal(memcmp(arrays, expected, sizeof arrays), 0);
  }
}

static void test_scale(void **state) {
  (void)state;
  static const size_t counts[] = {0, 1, 37, 4500};
  FOR_EACH(type, types) {
    for (size_t i = 0; i < LENGTH(counts) && type->kind != BOOLEAN; i++) {
      size_t size = type_size(type->id);
      char *source = random_array(type, counts[i]);
      char *scalars = random_array(type, counts[i] + 1);
      char *result = random_array(accumulator_type_if(true, type), counts[i]);
      for (size_t copy = 1; copy < counts[i]; copy++)
        memcpy(scalars + copy * size, scalars, size);
      struct trial trial = {type,
                            {.type = type->id, .op = ecclProd, .partial = true},
                            2,
                            counts[i],
                            (const void *[]){source, scalars}};
      char *expected = expected_result(&trial);
      reduce_scale(type->id, result, source, scalars, counts[i]);
      assert_memory_equal(result, expected, result_bytes(&trial));
      free(expected);
      free(result - 1);
      free(scalars - 1);
      free(source - 1);
    }
  }
}

static void test_known_results(void **state) {
  (void)state;
  uint16_t total = 0x4380; /* 256 */
  const uint16_t one = 0x3f80;
  reduce_n(&(struct reduction){.type = ecclBfloat16, .op = ecclSum}, &total,
           (const void *[]){&total, &one, &one, &one, &one}, 5, 1);
  assert_int_equal(total, 0x4382); /* 260 */

  const float ring[] = {1, NAN, 3, 4, 1, NAN, 3};
  float least[4];
  reduce_n(&(struct reduction){.type = ecclFloat32, .op = ecclMin}, least,
           (const void *[]){ring, ring + 1, ring + 2, ring + 3}, 4, 4);
  FOR_EACH(value, least) {
    assert_true(isnan(*value));
  }
}

static void test_descriptions(void **state) {
  (void)state;
  FOR_EACH(type, types) {
    assert_int_equal(type_size(type->id), parts_of(type) * type->size);
    assert_int_equal(type_accumulator_size(type->id, ecclSum),
                     parts_of(type) * accumulator_type_if(true, type)->size);
    FOR_EACH(op, ops) {
      bool lacks = (type->kind == BOOLEAN && *op == ecclAvg) ||
                   (type->kind >= REAL && *op >= ecclBitAnd) ||
                   (type->kind == COMPLEX && (*op == ecclMax || *op == ecclMin));
      assert_int_equal(reduce_supports(type->id, *op), !lacks);
    }
  }
  static const int invalid_values[] = {-1, 12, 31, 37, INT_MAX};
  FOR_EACH(value, invalid_values) {
    assert_int_equal(type_size(*value) + type_accumulator_size(*value, ecclAvg), 0);
    assert_string_equal(type_name(*value), "unknown");
    assert_string_equal(reduce_op_name(*value), "unknown");
    assert_false(reduce_supports(*value, ecclSum) || reduce_supports(ecclInt32, *value));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_descriptions), cmocka_unit_test(test_known_results),
      cmocka_unit_test(test_scale), cmocka_unit_test(test_every_form)};
  int failures = cmocka_run_group_tests_name(reduce_isa_name(), tests, NULL, NULL);
  for (const struct reduce_isa *const *isa = reduce_isas; *isa; isa++) {
    const struct CMUnitTest isa_tests[] = {
        cmocka_unit_test_prestate(test_every_form, (void *)*isa),
        cmocka_unit_test_prestate(test_every_length, (void *)*isa),
        cmocka_unit_test_prestate(test_integer_averages, (void *)*isa),
        cmocka_unit_test_prestate(test_every_conversion, (void *)*isa),
        cmocka_unit_test_prestate(test_long_sums_of_16_bit_floats, (void *)*isa),
        cmocka_unit_test_prestate(test_copy_and_swap, (void *)*isa)};
    print_message("The %s kernels:\n", (*isa)->name);
    failures += cmocka_run_group_tests_name((*isa)->name, isa_tests, NULL, NULL);
  }
  return failures != 0;
}
