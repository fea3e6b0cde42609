/* The two codings of floats, and the declarations of OpenSSL and zstd against their own headers. */
#include "net/openssl.h"
#include "reduce/isa.h"
#include "reduce/reduce.h"
#include "support/check.h"
#include "support/floats.h"
#include "support/random.h"
#include "transport/tcp/planes.h"
#include "transport/tcp/zstd.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <float.h>
#include <math.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <zstd.h>

#include <cmocka.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define CHECK_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define CHECK_FUNCTION(result, name, parameters)                                                   \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
/* NOLINTEND(bugprone-macro-parentheses) */
OPENSSL_CONSTANTS(CHECK_CONSTANT)
OPENSSL_FUNCTIONS(CHECK_FUNCTION)
ZSTD_CONSTANTS(CHECK_CONSTANT)
ZSTD_FUNCTIONS(CHECK_FUNCTION)
CHECK_CONSTANT(ZSTD_MAGICNUMBER, ECCL_ZSTD_MAGICNUMBER)

enum { COUNT = FRAME_MAX_BYTES / sizeof(float) };

static const ecclDataType_t quantized_types[] = {ecclFloat32, ecclBfloat16, ecclFloat16};
static struct planes_workspace workspace;
static float floats[COUNT], before[COUNT], after[COUNT];
static char values[FRAME_MAX_BYTES], decoded[FRAME_MAX_BYTES + 1];
static char coded[QUANTIZED_MAX_BYTES(FRAME_MAX_BYTES)], other[sizeof coded];

static void draw_floats(uint64_t *random) {
  for (size_t i = 0; i < COUNT; i++)
    floats[i] = draw_normal(random);
}

/* ---- Without loss ---- */

/* Returns by what factor the values have shrunk. */
static double round_trip(size_t width, size_t bytes) {
  size_t coded_bytes = planes_encode(&workspace, width, coded, values, bytes);
  if (!coded_bytes)
    return 1;
  assert_true(coded_bytes <= PLANES_MAX_BYTES(bytes));
  decoded[bytes] = '!';
  assert_true(planes_decode(&workspace, width, decoded, bytes, coded, coded_bytes));
  assert_memory_equal(decoded, values, bytes);
  assert_int_equal(decoded[bytes], '!');
  assert_false(planes_decode(&workspace, width, decoded, bytes, coded, coded_bytes - 1));
  return (double)bytes / (double)coded_bytes;
}

static void planes_keep_every_bit(void **state) {
  (void)state;
  uint64_t random = 1;
  int shrunk = 0;
  for (int run = 0; run < 400; run++) {
    size_t bytes = run < 4 ? FRAME_MAX_BYTES : draw_below(&random, (size_t)2 << run % 17);
    uint64_t mask = mix(random, 1) & mix(random, 2);
    for (size_t i = 0; i < bytes; i++)
      values[i] = (char)(draw_below(&random, 256) & (mask >> i % 8 * 8 | (i % 8 == 1 ? 255 : 0)));
    shrunk += round_trip((size_t)1 << run % 4, bytes) > 1;
  }
  assert_true(shrunk > 50);
}

static void planes_shrink_real_data_and_leave_noise(void **state) {
  (void)state;
  uint64_t random = 2;
  draw_floats(&random);
  floats_narrow(ecclFloat32, values, floats, COUNT);
  assert_true(round_trip(4, 4 * COUNT) > 1.19);
  assert_true(round_trip(MAX_PLANES, 4 * COUNT) > 1.19);
  floats_narrow(ecclBfloat16, values, floats, COUNT);
  assert_true(round_trip(2, 2 * COUNT) > 1.49);
  memset(values + 4 * KIB, 0, FRAME_MAX_BYTES - 4 * KIB);
  assert_true(round_trip(2, FRAME_MAX_BYTES) > 20);
  for (size_t i = 0; i < FRAME_MAX_BYTES; i++)
    values[i] = (char)draw_below(&random, 256);
  assert_int_equal(planes_encode(&workspace, 4, coded, values, FRAME_MAX_BYTES), 0);
}

/* ---- In 8 bits ---- */

/* Each block has a magnitude of its own, from the whole range of float32, and some have an extreme.
 */
static void draw_blocks(uint64_t *random) {
  static const float extremes[] = {INFINITY, -INFINITY, NAN, FLT_MAX, 65504, 65030, 0, 127, 127.4F};
  draw_floats(random);
  for (float *block = floats; block < floats + COUNT; block += QUANTIZED_BLOCK) {
    int range = draw_below(random, 2) ? 150 : 26;
    int exponent = (int)draw_below(random, 2 * (uint64_t)range) - range;
    for (int i = 0; i < QUANTIZED_BLOCK; i++)
      block[i] = ldexpf(block[i], exponent);
    if (!draw_below(random, 4))
      block[draw_below(random, QUANTIZED_BLOCK)] = extremes[draw_below(random, LENGTH(extremes))];
  }
}

static void check_error_bound(size_t count) {
  for (size_t i = 0; i < count; i++) {
    double largest = 0;
    for (size_t j = i - i % QUANTIZED_BLOCK, end = j + QUANTIZED_BLOCK; j < end && j < count; j++)
      largest = isfinite(before[j]) ? fmax(largest, fabsf(before[j])) : largest;
    if (isnan(before[i]))
      assert_true(isnan(after[i]));
    else if (before[i] != after[i] && !(fabs((double)before[i] - after[i]) < largest / 127))
      fail_msg("value %zu went from %a to %a", i, before[i], after[i]);
  }
}

static void quantizing_is_bounded_and_changes_nothing_twice(void **state) {
  (void)state;
  uint64_t random = 3;
  for (int run = 0; run < 12; run++) {
    ecclDataType_t type = quantized_types[run % LENGTH(quantized_types)];
    size_t count = COUNT - draw_below(&random, 100);
    size_t bytes = count * type_size(type);
    draw_blocks(&random);
    floats_narrow(type, values, floats, count);
    floats_widen(type, before, values, count);
    size_t coded_bytes = reduce_quantize(type, coded, values, count);
    assert_true(reduce_dequantize(type, decoded, count, coded, coded_bytes));
    floats_widen(type, after, decoded, count);
    check_error_bound(count);

    for (const struct reduce_isa *const *isa = reduce_isas; *isa; isa++) {
      if (!reduce_isa_available(*isa))
        continue;
      assert_int_equal((*isa)->quantize(type, other, values, count), coded_bytes);
      assert_memory_equal(other, coded, coded_bytes);
      assert_true((*isa)->dequantize(type, other, count, coded, coded_bytes));
      assert_memory_equal(other, decoded, bytes);
      assert_false((*isa)->dequantize(type, other, count, coded, coded_bytes - 1));
      assert_false((*isa)->dequantize(type, other, count, coded, coded_bytes + 1));
    }
    for (int times = 0; times < 2; times++) {
      reduce_round_as_quantized(type, values, count);
      assert_memory_equal(values, decoded, bytes);
    }
  }
}

static void ordinary_values_take_a_byte_each(void **state) {
  (void)state;
  uint64_t random = 4;
  draw_floats(&random);
  memset(floats, 0, 2 * sizeof(float[QUANTIZED_BLOCK]));
  for (size_t i = 0; i < LENGTH(quantized_types); i++) {
    floats_narrow(quantized_types[i], values, floats, COUNT);
    assert_int_equal(reduce_quantize(quantized_types[i], coded, values, COUNT),
                     COUNT + COUNT / QUANTIZED_BLOCK);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(planes_keep_every_bit),
      cmocka_unit_test(planes_shrink_real_data_and_leave_noise),
      cmocka_unit_test(quantizing_is_bounded_and_changes_nothing_twice),
      cmocka_unit_test(ordinary_values_take_a_byte_each),
  };
  CHECK(planes_load());
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  planes_free(&workspace);
  return failures;
}
