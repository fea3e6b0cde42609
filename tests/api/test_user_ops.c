/* Reductions with the program's own functions. */
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"

enum { MAX_WIDTH = 4096 };

/* An item is the map x -> a * x + b, and then words that are summed. Composing maps is associative,
 * and does not commute unless a is 1. */
struct function {
  size_t width;
  bool commutes;
  ecclRedOp_t op;
};

static void compose(const void *left, const void *right, void *out, size_t count, void *arg) {
  size_t width = ((const struct function *)arg)->width;
  size_t alignment = width % 2 ? 8 : 16;
  CHECK(count > 0 && ((uintptr_t)left | (uintptr_t)right | (uintptr_t)out) % alignment == 0);
  const uint64_t *f = left;
  const uint64_t *g = right;
  for (uint64_t *h = out; count--; f += width, g += width, h += width) {
    uint64_t a = f[0] * g[0];
    h[1] = f[1] * g[0] + g[1];
    h[0] = a;
    for (size_t i = 2; i < width; i++)
      h[i] = f[i] + g[i];
  }
}

static void create(struct function *function, ecclComm_t comm) {
  SUCCEEDS(ecclRedOpCreate(&function->op, compose, function, function->width, ecclUint64,
                           function->commutes, comm));
}

/* The caller frees it. */
static uint64_t *input_of(const struct function *function, int rank, size_t first, size_t count) {
  uint64_t *input = allocate(count * sizeof *input + 1);
  for (size_t i = 0; i < count; i++)
    input[i] = function->commutes && i % function->width == 0 ? 1 : mix(rank, first + i) | 1;
  return input;
}

static void check_output(struct function *function, const uint64_t *result, int terms, size_t first,
                         size_t count) {
  uint64_t *expected = input_of(function, 0, first, count);
  for (int rank = 1; count && rank < terms; rank++) {
    uint64_t *next = input_of(function, rank, first, count);
    compose(expected, next, expected, count / function->width, function);
    free(next);
  }
  CHECK(!terms || memcmp(result, expected, count * sizeof *result) == 0);
  free(expected);
}

static void run(enum kind kind, struct function *function, size_t items, bool in_place,
                ecclComm_t comm, ecclStream_t stream) {
  describe("%s of %zu items of width %zu", kind_name(kind), items, function->width);
  size_t count = items * function->width;
  size_t counts[MAX_RANKS];
  size_t offsets[MAX_RANKS];
  for (int rank = 0; rank < rank_count; rank++) {
    counts[rank] = kind == REDUCE_SCATTER_V ? items / (1 + rank % 3) * function->width : count;
    offsets[rank] = kind_blocks(kind, 2) == 2 ? rank * count : 0;
  }
  uint64_t *send = input_of(function, my_rank, 0, count * kind_blocks(kind, rank_count));
  uint64_t *apart = allocate(count * sizeof *apart + 1);
  uint64_t *recv = in_place ? send + offsets[my_rank] : apart;
  ecclRedOp_t op = function->op;
  int terms = rank_count;
  if (kind == ALL_REDUCE) {
    SUCCEEDS(ecclAllReduce(send, recv, count, ecclUint64, op, comm, stream));
  } else if (kind == REDUCE) {
    SUCCEEDS(ecclReduce(send, recv, count, ecclUint64, op, rank_count / 2, comm, stream));
    terms *= my_rank == rank_count / 2;
  } else if (kind == REDUCE_SCATTER) {
    SUCCEEDS(ecclReduceScatter(send, recv, count, ecclUint64, op, comm, stream));
  } else if (kind == REDUCE_SCATTER_V) {
    SUCCEEDS(ecclReduceScatterV(send, counts, offsets, recv, counts[my_rank], ecclUint64, op, comm,
                                stream));
  } else {
    SUCCEEDS(
        (kind == SCAN ? ecclScan : ecclExscan)(send, recv, count, ecclUint64, op, comm, stream));
    terms = my_rank + (kind == SCAN);
  }
  if (stream)
    SUCCEEDS(ecclStreamSynchronize(stream));
  check_output(function, recv, terms, offsets[my_rank], counts[my_rank]);
  free(apart);
  free(send);
}

static void run_widths(enum kind kind, ecclComm_t comm) {
  static const size_t widths[] = {2, 3, MAX_WIDTH};
  ecclStream_t stream = new_stream();
  for (size_t i = 0; i < 2 * LENGTH(widths); i++) {
    struct function function = {widths[i / 2], .commutes = i % 2};
    create(&function, comm);
    size_t many = 3 + (SANITIZED ? 10000 : 20000) / function.width / kind_blocks(kind, rank_count);
    run(kind, &function, 0, false, comm, NULL);
    /* The second call runs from the cache. */
    run(kind, &function, 1, i % 2, comm, NULL);
    run(kind, &function, 1, i % 2, comm, NULL);
    run(kind, &function, many, i % 4 < 2, comm, i % 3 ? NULL : stream);
    SUCCEEDS(ecclRedOpDestroy(function.op, comm));
  }
  SUCCEEDS(ecclStreamDestroy(stream));
}

static void every_algorithm(void) {
  for_each_algorithm(ALL_REDUCTIONS, run_widths);
}

static void chosen_algorithms(void) {
  ecclComm_t comm = join();
  for (enum kind kind = 0; kind < REDUCTION_COUNT; kind++)
    run_widths(kind, comm);
  leave(comm);
}

static void items_are_whole_in_stripes(void) {
  set_variable("ECCL_THREADS", "3");
  ecclComm_t comm = join();
  struct function function = {.width = 5};
  create(&function, comm);
  for (enum kind kind = 0; kind < REDUCTION_COUNT; kind++)
    run(kind, &function, 30001, kind % 2, comm, NULL);
  leave(comm);
}

static void add_argument(const void *left, const void *right, void *out, size_t count, void *arg) {
  for (size_t i = 0; i < count; i++)
    ((int *)out)[i] = ((const int *)left)[i] + ((const int *)right)[i] + *(const int *)arg;
}

static void calls_of_one_shape_keep_their_own_function(void) {
  ecclComm_t comm = join();
  int extras[] = {100, 1000};
  ecclRedOp_t ops[2];
  int sum = 0;
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclRedOpCreate(&ops[i], add_argument, &extras[i], 1, ecclInt32, 1, comm));
  for (int i = 0; i < 8; i++) {
    SUCCEEDS(ecclAllReduce(&my_rank, &sum, 1, ecclInt32, ops[i / 2 % 2], comm, NULL));
    CHECK_EQUAL(sum, 1 + extras[i / 2 % 2]);
  }
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclAllReduce(&my_rank, &sum, 1, ecclInt32, ops[0], comm, stream));
  SUCCEEDS(ecclRedOpDestroy(ops[0], comm));
  SUCCEEDS(ecclGroupEnd());
  SUCCEEDS(ecclStreamSynchronize(stream));
  CHECK_EQUAL(sum, 1 + extras[0]);
  RETURNS(ecclInvalidArgument, ecclAllReduce(&my_rank, &sum, 1, ecclInt32, ops[0], comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "is destroyed");
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void expect_rejection(ecclResult_t result, ecclComm_t comm, const char *words) {
  RETURNS(ecclInvalidArgument, result);
  CHECK_CONTAINS(ecclGetLastError(comm), words);
}

static void bad_arguments_are_named(void) {
  ecclComm_t comm = join();
  ecclRedOp_t op;
  expect_rejection(ecclRedOpCreate(&op, NULL, NULL, 1, ecclInt32, 1, comm), comm, "function");
  expect_rejection(ecclRedOpCreate(&op, compose, NULL, 0, ecclInt32, 1, comm), comm, "width is 0");
  expect_rejection(ecclRedOpCreate(&op, compose, NULL, MAX_WIDTH + 1, ecclUint64, 1, comm), comm,
                   "from 1 to 4096 of uint64");
  expect_rejection(ecclRedOpCreate(&op, compose, NULL, 1, (ecclDataType_t)20, 1, comm), comm,
                   "type 20");
  struct function function = {.width = 3};
  create(&function, comm);
  op = function.op;
  uint64_t data[8] = {0};
  expect_rejection(ecclAllReduce(data, data, 4, ecclUint64, op, comm, NULL), comm,
                   "a count of 4, which is not a multiple of the op's width of 3");
  expect_rejection(ecclScan(data, data, 3, ecclInt64, op, comm, NULL), comm, "created for uint64");
  expect_rejection(ecclReduceScatterV(data, (size_t[]){3}, (size_t[]){1}, data + 4, 3, ecclUint64,
                                      op, comm, NULL),
                   comm, "an offset of 1");
  exercise(comm);
  leave(comm);
}

static void expect_mismatch(struct function function, const char *words) {
  ecclComm_t comm = join();
  create(&function, comm);
  uint64_t data[6] = {0};
  RETURNS(ecclInvalidUsage, ecclAllReduce(data, data, 6, ecclUint64, function.op, comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "count=6, uint64, ordered function of width 2");
  CHECK_CONTAINS(ecclGetLastError(comm), words);
  leave_together(comm);
}

static void ranks_that_differ_are_told(void) {
  expect_mismatch((struct function){.width = 2 + my_rank}, "ordered function of width 3");
  expect_mismatch((struct function){2, .commutes = my_rank}, "commuting function of width 2");
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(chosen_algorithms, .ranks = 1, .up_to = 3, .everywhere = true),
      CASE(every_algorithm, .ranks = 5, .everywhere = true),
      CASE(items_are_whole_in_stripes, .ranks = 3),
      CASE(calls_of_one_shape_keep_their_own_function, .ranks = 2),
      CASE(bad_arguments_are_named, .ranks = 1),
      CASE(ranks_that_differ_are_told, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
