/* Every type with every operation, and the promises about rounding and order. */
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"

#include <math.h>

static void run_every_type(enum kind kind, ecclRedOp_t op, size_t count, ecclComm_t comm) {
  uint64_t random = op;
  for (int i = 0; i < TYPE_COUNT; i++) {
    struct call call = call_draw(kind, &random);
    call.type = every_type[i];
    call.op = op;
    call.count = count;
    if (type_has_op(call.type, op))
      call_run(call, comm);
  }
}

static void run_every_type_and_op(enum kind kind, ecclComm_t comm) {
  for (int i = 0; i < OP_COUNT; i++)
    run_every_type(kind, every_op[i], 71, comm);
}

static void every_type_and_op(void) {
  for_each_algorithm(ALL_REDUCTIONS, run_every_type_and_op);
}

/* Dividing an average and premultiplying must each happen exactly once, however the data is cut
 * into chunks. */
static void run_long_scaled_sums(enum kind kind, ecclComm_t comm) {
  static const ecclDataType_t types[] = {ecclInt32, ecclBfloat16, ecclFloat64};
  for (size_t i = 0; i < 2 * LENGTH(types); i++) {
    struct call call = {
        .kind = kind, .type = types[i / 2], .root = 2, .in_place = i % 3, .seed = i};
    call.op = i % 2 ? ecclAvg : PREMUL_SUM;
    call.count = 300 * KIB / element_size(call.type) + 1;
    call_run(call, comm);
  }
}

static void long_averages_and_premultiplied_sums(void) {
  for_each_algorithm(ALL_REDUCTIONS, run_long_scaled_sums);
}

static const ecclDataType_t integer_types[] = {ecclInt8,  ecclUint8,  ecclInt16, ecclUint16,
                                               ecclInt32, ecclUint32, ecclInt64, ecclUint64};

/* An average's partial sums are wider than a sum's, so it must not reuse the chunks that were
 * chosen for a sum of the same type and count. */
static void run_long_integer_averages(enum kind kind, ecclComm_t comm) {
  for (size_t i = 0; i < LENGTH(integer_types); i++) {
    struct call call = {.kind = kind, .type = integer_types[i], .root = 1, .seed = i};
    call.count = 140 * KIB / element_size(call.type) + 1;
    call.in_place = i % 2;
    call.zero_copy = i % 3 == 0;
    if (i % 4 == 0)
      call_run(call, comm);
    call.op = ecclAvg;
    call_run(call, comm);
  }
}

static void long_integer_averages(void) {
  for_each_algorithm(ALL_REDUCTIONS, run_long_integer_averages);
}

/* Repeated calls run from a cached plan, and grouped ones are fused. */
static void repeat_and_group_integer_averages(ecclComm_t comm) {
  for (size_t type = 0; type < LENGTH(integer_types); type++) {
    struct call calls[3];
    for (size_t i = 0; i < LENGTH(calls); i++) {
      calls[i] = (struct call){
          .kind = ALL_REDUCE, .type = integer_types[type], .op = ecclAvg, .count = 40, .seed = i};
      call_run(calls[i], comm);
    }
    SUCCEEDS(ecclGroupStart());
    for (size_t i = 0; i < LENGTH(calls); i++)
      call_start(&calls[i], comm, NULL);
    SUCCEEDS(ecclGroupEnd());
    for (size_t i = 0; i < LENGTH(calls); i++)
      call_verify(&calls[i]);
  }
}

static void short_integer_averages(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  for (config.deterministic = 0; config.deterministic < 2; config.deterministic++) {
    ecclComm_t comm = join_with(&config);
    int8_t values[] = {100, INT8_MIN, my_rank ? 0 : -1, my_rank ? INT8_MAX : INT8_MAX - 1};
    const int8_t means[] = {100, INT8_MIN, 0, INT8_MAX - 1};
    SUCCEEDS(ecclAllReduce(values, values, LENGTH(values), ecclInt8, ecclAvg, comm, NULL));
    for (size_t i = 0; i < LENGTH(values); i++)
      CHECK_EQUAL(values[i], means[i]);
    repeat_and_group_integer_averages(comm);
    leave(comm);
  }
}

static void queued_call_keeps_its_destroyed_op(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = {.kind = ALL_REDUCE, .type = ecclFloat32, .op = PREMUL_SUM, .count = 100};
  if (my_rank == 1)
    job_barrier();
  SUCCEEDS(ecclBarrier(comm, stream));
  call_start(&call, comm, stream);
  ecclRedOp_t successor;
  SUCCEEDS(ecclRedOpCreatePreMulSum(&successor, &(float){100}, ecclFloat32, ecclScalarHostImmediate,
                                    comm));
  CHECK(successor > ecclBitXor);
  if (my_rank == 0)
    job_barrier();
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclRedOpDestroy(successor, comm));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static const ecclDataType_t inexact_types[] = {ecclFloat32, ecclFloat64, ecclFloat16, ecclBfloat16};
static const size_t inexact_counts[] = {3, 1001, SANITIZED ? 20001 : 70001};

static struct call inexact_call(enum kind kind, size_t index) {
  return (struct call){.kind = kind,
                       .type = inexact_types[index % LENGTH(inexact_types)],
                       .count = inexact_counts[index / LENGTH(inexact_types)],
                       .root = (int)index,
                       .inexact = true,
                       .seed = index};
}

static uint64_t digest_of_result(struct call call, ecclComm_t comm) {
  call_start(&call, comm, NULL);
  uint64_t digest = 0;
  size_t bytes = call.count * element_size(call.type);
  for (size_t at = 0; at < bytes; at += sizeof digest) {
    uint64_t word = 0;
    if (at + sizeof word <= bytes)
      memcpy(&word, call.recv.data + at, sizeof word);
    else
      memcpy(&word, call.recv.data + at, bytes - at);
    digest += mix(word, at);
  }
  call_release(&call);
  return digest;
}

static void compare_digests(enum kind kind, ecclComm_t comm) {
  for (size_t i = 0; i < LENGTH(inexact_types) * LENGTH(inexact_counts); i++) {
    struct call call = inexact_call(kind, i);
    uint64_t digest = digest_of_result(call, comm);
    uint64_t digest_on_rank_0 = digest;
    job_broadcast(&digest_on_rank_0, sizeof digest_on_rank_0);
    CHECK_EQUAL(digest, digest_on_rank_0);
    if (my_rank == (int)i % rank_count)
      sleep_ms(1);
    CHECK_EQUAL(digest_of_result(call, comm), digest);
  }
}

static void same_bits_on_every_rank_and_run(void) {
  for_each_algorithm(KIND(ALL_REDUCE), compare_digests);
}

static void compare_with_rank_order(enum kind kind, ecclComm_t comm) {
  static const ecclRedOp_t ops[] = {ecclSum, ecclSum, ecclAvg, ecclSum, ecclProd};
  for (size_t i = 0; i < LENGTH(inexact_types) * LENGTH(inexact_counts); i++) {
    struct call call = inexact_call(kind, i);
    call.op = ops[i % LENGTH(ops)];
    call.in_place = i % 3 == 0;
    call.count = call.count / kind_blocks(kind, rank_count) + 1;
    call_run(call, comm);
  }
}

static void deterministic_is_the_reduction_in_rank_order(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.deterministic = 1;
  ecclComm_t comm = join_with(&config);
  for (enum kind kind = 0; kind < REDUCTION_COUNT; kind++)
    compare_with_rank_order(kind, comm);
  struct call large = inexact_call(ALL_REDUCE, 0);
  large.count = 300001;
  call_run(large, comm);
  leave(comm);
}

static void deterministic_overrides_a_forced_algorithm(void) {
  set_variable("ECCL_DETERMINISTIC", "1");
  for_each_algorithm(ALL_REDUCTIONS, compare_with_rank_order);
}

/* Element i of rank r is values[(i + r) % ranks], so that every value sits on every rank. */
static void reduce_rotations(struct call call, const double *values, double expected,
                             ecclComm_t comm) {
  size_t size = element_size(call.type);
  call_prepare(&call, comm);
  for (int block = 0; block < call.send.blocks; block++)
    for (size_t i = 0; i < call.send.counts[block]; i++)
      store_real(call.type, call.send.data + (call.send.offsets[block] + i) * size,
                 values[(i + my_rank) % rank_count]);
  SUCCEEDS(call_issue(&call, NULL));
  bool has_all_terms = call.kind != SCAN || my_rank == rank_count - 1;
  for (size_t i = 0; has_all_terms && i < call.recv.counts[0]; i++) {
    double result = load_real(call.type, call.recv.data + i * size);
    if (isnan(expected) ? !isnan(result) : result != expected)
      FAIL("element %zu is %g, not %g", i, result, expected);
  }
  call_release(&call);
}

static void add_ones_to_a_large_value(enum kind kind, ecclComm_t comm) {
  /* From these values on, the type's own addition loses a 1. */
  static const struct {
    ecclDataType_t type;
    double large;
    size_t count;
  } sums[] = {{ecclBfloat16, 256, 5},
              {ecclBfloat16, 256, 5003},
              {ecclFloat16, 2048, 101},
              {ecclFloat8e4m3, 16, 101},
              {ecclFloat8e5m2, 8, 101}};
  for (size_t i = 0; i < LENGTH(sums); i++)
    reduce_rotations((struct call){.kind = kind, .type = sums[i].type, .count = sums[i].count},
                     (double[]){sums[i].large, 1, 1, 1, 1}, sums[i].large + 4, comm);
}

static void narrow_floats_are_rounded_once(void) {
  for_each_algorithm(ALL_REDUCTIONS & ~KIND(EXSCAN), add_ones_to_a_large_value);
}

static void take_extremes_with_nan(enum kind kind, ecclComm_t comm) {
  for (int i = 0; i < 2 * TYPE_COUNT; i++) {
    struct call call = {.kind = kind, .type = every_type[i / 2], .count = 203, .root = i};
    call.op = i % 2 ? ecclMax : ecclMin;
    if (is_real(call.type))
      reduce_rotations(call, (double[]){1, NAN, 3, 4}, NAN, comm);
  }
}

static void nan_wins_wherever_it_sits(void) {
  for_each_algorithm(ALL_REDUCTIONS & ~KIND(EXSCAN), take_extremes_with_nan);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_type_and_op, .ranks = 1, .up_to = 2),
      CASE(every_type_and_op, .ranks = 3, .everywhere = !THREAD_SANITIZED),
      CASE(every_type_and_op, .ranks = 6, .skip = SANITIZED),
      CASE(long_averages_and_premultiplied_sums, .ranks = 3, .everywhere = true),
      CASE(long_integer_averages, .ranks = 2),
      CASE(long_integer_averages, .ranks = 3, .everywhere = !SANITIZED),
      CASE(short_integer_averages, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(queued_call_keeps_its_destroyed_op, .ranks = 2),
      CASE(same_bits_on_every_rank_and_run, .ranks = 4, .up_to = 5, .everywhere = true),
      CASE(deterministic_is_the_reduction_in_rank_order, .ranks = 2, .up_to = SANITIZED ? 4 : 8,
           .everywhere = true),
      CASE(deterministic_overrides_a_forced_algorithm, .ranks = 5, .everywhere = true),
      CASE(narrow_floats_are_rounded_once, .ranks = 5, .everywhere = true),
      CASE(nan_wins_wherever_it_sits, .ranks = 4, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
