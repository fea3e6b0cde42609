/* quantizeBits: what is rounded, by how much, and what stays exact. */
#include "support/call.h"
#include "support/floats.h"
#include "support/harness.h"
#include "support/random.h"

#include <math.h>

enum { COUNT = 150001 };

static float floats[COUNT], sums[COUNT], largest[COUNT];
static char input[COUNT * sizeof(float)], output[sizeof input];

static int hosts = 3;

static void choose_host(void) {
  set_variable("ECCL_HOSTID", (char[]){(char)('a' + my_rank % hosts), '\0'});
}

static ecclComm_t join_quantizing(void) {
  choose_host();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.quantizeBits = 8;
  return join_with(&config);
}

static int exponent_at(size_t index) {
  return (int)(index / 4096 % 12) - 6;
}

/* Leaves this rank's values in `input`, and the exact sums in `sums`. `largest` gets the sum over
 * the ranks of their largest magnitudes. */
static void prepare(ecclDataType_t type) {
  memset(sums, 0, sizeof sums);
  memset(largest, 0, sizeof largest);
  for (int step = 1; step <= rank_count; step++) {
    int rank = (my_rank + step) % rank_count;
    uint64_t random = mix(rank, type);
    for (size_t i = 0; i < COUNT; i++)
      floats[i] = ldexpf((float)draw_below(&random, 2001) / 1000 - 1, exponent_at(i));
    floats[1000 + 100 * rank] = INFINITY;
    floats[COUNT - 1 - 100 * rank] = rank % 2 ? NAN : -INFINITY;
    floats_narrow(type, input, floats, COUNT);
    floats_widen(type, floats, input, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
      sums[i] += floats[i];
      largest[i] += ldexpf(1, (int)fmax(exponent_at(i + 31), exponent_at(i < 31 ? 0 : i - 31)));
    }
  }
}

/* Checks the manual's bound, with room for the type's own rounding. Returns whether any value has
 * lost more than a float32 would. */
static bool check_sums(ecclDataType_t type, size_t first, size_t count, int divisor) {
  bool has_loss = false;
  floats_widen(type, floats, output, count);
  for (size_t i = 0; i < count; i++) {
    float exact = sums[first + i] / (float)divisor;
    float error = fabsf(floats[i] - exact);
    float bound = (float)(rank_count + 1) * largest[first + i] / 127 / (float)divisor;
    if (isnan(exact) ? !isnan(floats[i]) : floats[i] != exact && !(error <= bound))
      FAIL("element %zu is %g, and not %g", first + i, floats[i], exact);
    has_loss |= error > 1e-4F * largest[first + i];
  }
  return has_loss;
}

static void check_same_bits(size_t bytes) {
  uint64_t own = 0;
  for (size_t i = 0; i < bytes; i++)
    own = mix(own, (uint8_t)output[i]);
  uint64_t first = own;
  job_broadcast(&first, sizeof first);
  CHECK(own == first);
}

static void all_ranks_get_the_same_bits(void) {
  static const ecclDataType_t types[] = {ecclFloat32, ecclBfloat16, ecclFloat16};
  static const char *const algorithms[] = {NULL, "all_reduce:two_phase", "all_reduce:ring"};
  for (size_t i = 0; i < LENGTH(algorithms); i++) {
    set_variable("ECCL_ALGO", algorithms[i]);
    ecclComm_t comm = join_quantizing();
    for (size_t j = 0; j < LENGTH(types); j++) {
      describe("type %d with algorithm %zu", types[j], i);
      bool averages = (i + j) % 2;
      prepare(types[j]);
      memcpy(output, input, sizeof input);
      SUCCEEDS(ecclAllReduce(j == i ? output : input, output, COUNT, types[j],
                             averages ? ecclAvg : ecclSum, comm, NULL));
      CHECK(check_sums(types[j], 0, COUNT, averages ? rank_count : 1));
      check_same_bits(COUNT * element_size(types[j]));
    }
    leave(comm);
  }
}

static void reduce_and_reduce_scatter_are_rounded_too(void) {
  ecclComm_t comm = join_quantizing();
  size_t block = COUNT / rank_count;
  prepare(ecclFloat32);
  SUCCEEDS(ecclReduceScatter(input, output, block, ecclFloat32, ecclSum, comm, NULL));
  CHECK(check_sums(ecclFloat32, my_rank * block, block, 1));
  SUCCEEDS(ecclReduce(input, output, COUNT, ecclFloat32, ecclSum, 1, comm, NULL));
  CHECK(my_rank != 1 || check_sums(ecclFloat32, 0, COUNT, 1));
  leave(comm);
}

static bool sum_has_loss(ecclComm_t comm, size_t count) {
  SUCCEEDS(ecclAllReduce(input, output, count, ecclFloat32, ecclSum, comm, NULL));
  return check_sums(ecclFloat32, 0, count, 1);
}

static void other_calls_stay_exact(void) {
  ecclComm_t comm = join_quantizing();
  call_run((struct call){ALL_REDUCE, ecclFloat32, ecclMax, COUNT, .inexact = true}, comm);
  call_run((struct call){ALL_REDUCE, ecclFloat64, ecclSum, .count = COUNT}, comm);
  call_run(sum_of(COUNT), comm);
  for (enum kind kind = REDUCTION_COUNT; kind < KIND_COUNT; kind++)
    call_run((struct call){kind, ecclFloat32, .count = COUNT, .root = 1}, comm);
  prepare(ecclFloat32);
  CHECK(!sum_has_loss(comm, 256 * KIB / sizeof(float) - 1));
  CHECK(sum_has_loss(comm, 256 * KIB / sizeof(float)));
  leave(comm);
}

static void only_a_shrink_inherits_it(void) {
  ecclComm_t comm = join_quantizing();
  ecclComm_t made;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  prepare(ecclFloat32);
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &made, NULL));
  CHECK(!sum_has_loss(made, COUNT));
  leave(made);
  config.quantizeBits = 8;
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &made, &config));
  CHECK(sum_has_loss(made, COUNT));
  leave(made);
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &made));
  CHECK(!sum_has_loss(made, COUNT));
  SUCCEEDS(ecclCommShrink(comm, NULL, 0, &made, NULL, ECCL_SHRINK_DEFAULT));
  CHECK(sum_has_loss(made, COUNT));
  leave(made);
  leave(comm);
}

static void one_host_stays_exact(void) {
  hosts = 1;
  prepare(ecclFloat32);
  for (int uses_tcp = 0; uses_tcp < 2; uses_tcp++) {
    set_variable("ECCL_TRANSPORT", uses_tcp ? "tcp" : NULL);
    ecclComm_t comm = join_quantizing();
    CHECK(!sum_has_loss(comm, COUNT));
    leave(comm);
  }
}

static void expect_refusal(const ecclConfig_t *config, ecclResult_t result, const char *text) {
  ecclComm_t comm;
  RETURNS(result, ecclCommInitRankConfig(&comm, rank_count, shared_id(), my_rank, config));
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
}

static void bad_configs_are_refused(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.quantizeBits = 4;
  expect_refusal(&config, ecclInvalidArgument, "quantizeBits is 4");
  config.quantizeBits = 8 * my_rank;
  expect_refusal(&config, ecclInvalidUsage, "differ in the config's quantizeBits");
  config.quantizeBits = 8;
  config.deterministic = 1;
  expect_refusal(&config, ecclInvalidArgument, "deterministic");
}

/* The memory after a config of the first release's size is not the config's. */
static void a_shorter_config_is_valid(void) {
  choose_host();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.size = offsetof(ecclConfig_t, quantizeBits);
  config.quantizeBits = 8;
  ecclComm_t comm = join_with(&config);
  prepare(ecclFloat32);
  CHECK(!sum_has_loss(comm, COUNT));
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(all_ranks_get_the_same_bits, .ranks = 2, .up_to = 5),
      CASE(reduce_and_reduce_scatter_are_rounded_too, .ranks = 2, .up_to = 5),
      CASE(other_calls_stay_exact, .ranks = 4),
      CASE(only_a_shrink_inherits_it, .ranks = 2),
      CASE(one_host_stays_exact, .ranks = 3),
      CASE(bad_configs_are_refused, .ranks = 2),
      CASE(a_shorter_config_is_valid, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
