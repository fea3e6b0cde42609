/* Every collective under every algorithm, on every placement of 1 to 9 ranks. */
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/tables.h"

/* A call whose buffers on all ranks add up to more than this is run only with a probability that
 * falls with its size. */
static const size_t cheap_bytes = SANITIZED ? 128 * KIB : 384 * KIB;

static uint64_t random_state;

static bool affordable(const struct call *call) {
  size_t bytes = call->count * element_size(call->type) * kind_blocks(call->kind, rank_count);
  return draw_below(&random_state, bytes * rank_count + 1) <= cheap_bytes;
}

static void run_small_counts(enum kind kind, ecclComm_t comm) {
  const size_t counts[] = {0, 1, rank_count + 1, 301};
  for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
    struct call call = call_draw(kind, &random_state);
    call.count = counts[i / 2];
    call.in_place = i % 2;
    call_run(call, comm);
  }
}

static void run_around_thresholds(enum kind kind, ecclComm_t comm) {
  size_t thresholds[64];
  int count = table_thresholds(kind_name(kind), comm, thresholds, LENGTH(thresholds));
  for (int i = 0; i < count; i++) {
    for (int step = -1; step <= 1; step++) {
      struct call call = call_draw(kind, &random_state);
      size_t fitting = thresholds[i] / element_size(call.type);
      call.count = fitting > 0 ? fitting + step : 1;
      bool essential = step == 1 && rank_count <= (SANITIZED ? 2 : 3);
      if (essential || affordable(&call))
        call_run(call, comm);
    }
  }
}

static void run_many_chunks(enum kind kind, ecclComm_t comm) {
  struct call call = call_draw(kind, &random_state);
  size_t bytes = (SANITIZED ? 2 * MIB : 5 * MIB) / rank_count / kind_blocks(kind, rank_count);
  call.count = bytes / element_size(call.type) + 3;
  call_run(call, comm);
}

static void run_sizes(enum kind kind, ecclComm_t comm) {
  run_small_counts(kind, comm);
  run_around_thresholds(kind, comm);
  run_many_chunks(kind, comm);
}

static void forced_algorithms(void) {
  random_state = rank_count;
  /* A collective with only one algorithm is covered by chosen_algorithms. */
  unsigned kinds = 0;
  for (enum kind kind = 0; kind < COLLECTIVE_COUNT; kind++) {
    CHECK(table_algorithm(kind_name(kind), 0));
    kinds |= table_algorithm(kind_name(kind), 1) ? KIND(kind) : 0;
  }
  for_each_algorithm(kinds, run_sizes);
}

static void chosen_algorithms(void) {
  random_state = MAX_RANKS + rank_count;
  ecclComm_t comm = join();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    run_sizes(kind, comm);
  leave(comm);
}

static void run_from_every_root(enum kind kind, ecclComm_t comm) {
  for (int root = 0; root < rank_count; root++) {
    struct call call = call_draw(kind, &random_state);
    call.count = 50;
    call.root = root;
    call_run(call, comm);
  }
}

static void every_root(void) {
  random_state = 1;
  for_each_algorithm(KIND(REDUCE) | KIND(BROADCAST) | KIND(GATHER) | KIND(SCATTER),
                     run_from_every_root);
}

static void count_zero_needs_no_buffers(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
    struct call call = {.kind = kind, .type = ecclFloat32, .root = 1, .null_if_unused = true};
    call_run(call, comm);
    call_start(&call, comm, stream);
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&call);
  }
  exercise(comm);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void barrier_waits_for_the_last_rank(void) {
  enum { ENTERED };
  int entries = 0;
  for (int i = 0; table_algorithm("barrier", i); i++) {
    ecclComm_t comm = join_with_algorithm("barrier", table_algorithm("barrier", i));
    for (int late = 0; late < rank_count; late++) {
      if (my_rank == late) {
        await_marks(ENTERED, entries + rank_count - 1);
        sleep_ms(3);
      }
      mark(ENTERED);
      SUCCEEDS(ecclBarrier(comm, NULL));
      entries += rank_count;
      CHECK(marks(ENTERED) >= entries);
    }
    leave(comm);
  }
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(chosen_algorithms, .ranks = 1, .up_to = THREAD_SANITIZED ? 5 : MAX_RANKS,
           .everywhere = true),
      CASE(forced_algorithms, .ranks = SANITIZED ? 4 : 1, .up_to = SANITIZED ? 5 : MAX_RANKS,
           .everywhere = true),
      CASE(every_root, .ranks = 6, .everywhere = true),
      CASE(count_zero_needs_no_buffers, .ranks = 1, .up_to = 3, .everywhere = true),
      CASE(barrier_waits_for_the_last_rank, .ranks = 4, .up_to = 5, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
