/* A rank's threads: long calls that are cut into stripes. */
#include "support/call.h"
#include "support/harness.h"
#include "support/many_cores.h"
#include "support/random.h"
#include "support/resources.h"
#include "support/tables.h"

#include <stdatomic.h>

enum { CORES = 64, THREADS = 3, LONG_BYTES = 800 * KIB };

static ecclConfig_t config_with(int threads) {
  make_up_cores(0, CORES);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.threads = threads;
  return config;
}

static ecclComm_t join_with_threads(int threads) {
  ecclConfig_t config = config_with(threads);
  return join_with(&config);
}

static struct call long_sum(void) {
  return sum_of(LONG_BYTES / sizeof(int) + 3);
}

/* ---- Results ---- */

static void run_long_call(enum kind kind, ecclComm_t comm) {
  static uint64_t random = 1;
  CHECK_EQUAL(table_stripes(comm), THREADS);
  struct call call = call_draw(kind, &random);
  while (element_size(call.type) < 4) /* the check takes its time for each element */
    call = call_draw(kind, &random);
  size_t bytes = LONG_BYTES + draw_below(&random, 10000);
  call.count = bytes / kind_blocks(kind, rank_count) / element_size(call.type);
  call.zero_copy = draw_below(&random, 3) == 0;
  ecclStream_t stream = (draw_below(&random, 4) + my_rank) % 4 ? NULL : new_stream();
  call_start(&call, comm, stream);
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
}

static void every_algorithm(void) {
  make_up_cores(0, CORES);
  set_variable("ECCL_THREADS", my_rank == 1 ? "8" : " 3 ");
  for_each_algorithm(ALL_COLLECTIVES, run_long_call);
}

static void reduce_inexactly(int threads, const float *input, float *outputs, size_t count) {
  ecclComm_t comm = join_with_threads(threads);
  size_t block = count / (size_t)rank_count;
  SUCCEEDS(ecclAllReduce(input, outputs, count, ecclFloat32, ecclSum, comm, NULL));
  SUCCEEDS(ecclReduce(input, outputs + count, count, ecclFloat32, ecclSum, 1, comm, NULL));
  SUCCEEDS(ecclReduceScatter(input, outputs + 2 * count, block, ecclFloat32, ecclSum, comm, NULL));
  leave(comm);
}

static void the_bits_do_not_depend_on_the_threads(void) {
  static const char *const reordering[] = {NULL, "doubling,reduce:tree", "ring,reduce:chain",
                                           "halving"};
  const size_t count = 300007;
  float *input = allocate(count * sizeof *input);
  float *outputs[] = {allocate(3 * count * sizeof *input), allocate(3 * count * sizeof *input)};
  for (size_t i = 0; i < count; i++)
    input[i] = (float)(int32_t)mix(my_rank, i) / 977;
  for (size_t i = 0; i < LENGTH(reordering); i++) {
    set_variable("ECCL_ALGO", reordering[i]);
    reduce_inexactly(1, input, outputs[0], count);
    reduce_inexactly(4, input, outputs[1], count);
    CHECK_EQUAL(memcmp((char *)outputs[0], (char *)outputs[1], 3 * count * sizeof *input), 0);
  }
  free(input);
  free(outputs[0]);
  free(outputs[1]);
}

static void one_thread_drives_all_ranks(void) {
  enum { RANKS = 3 };
  ecclComm_t comms[RANKS];
  struct call calls[RANKS];
  make_up_cores(0, CORES);
  set_variable("ECCL_THREADS", "2");
  SUCCEEDS(ecclCommInitAll(comms, RANKS));
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < RANKS; i++) {
    calls[i] = long_sum();
    call_start(&calls[i], comms[i], NULL);
  }
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < RANKS; i++) {
    call_verify(&calls[i]);
    leave(comms[i]);
  }
}

/* ---- Which threads ---- */

static void only_long_calls_start_threads_and_those_end(void) {
  struct resources idle = resources_when_idle();
  ecclComm_t comm = join_with_threads(THREADS);
  call_run(sum_of(20000), comm);
  EVENTUALLY(resources_in_use().threads == idle.threads + 1);
  call_run(long_sum(), comm);
  CHECK_EQUAL(resources_in_use().threads, idle.threads + THREADS);
  leave(comm);
  CHECK(resources_return_to(idle));
}

static void expect_stripes(ecclComm_t comm, int stripes) {
  CHECK_EQUAL(table_stripes(comm), stripes);
  call_run(long_sum(), comm);
  leave(comm);
}

static void the_fewest_threads_or_cores_count(void) {
  expect_stripes(join_with_threads(1 + my_rank), 1);
  ecclConfig_t config = config_with(1000);
  expect_stripes(join_with(&config), CORES / rank_count);
  make_up_cores(8 * my_rank, 8 - 3 * my_rank);
  expect_stripes(join_with(&config), 2);
  make_up_cores(0, CORES);
  set_variable("ECCL_HOSTID", my_rank ? "a" : "b");
  expect_stripes(join_with(&config), 1);
}

static void a_part_of_the_job_keeps_its_share_of_the_cores(void) {
  ecclComm_t comm = join_with_threads(CORES);
  ecclComm_t part;
  SUCCEEDS(ecclCommSplit(comm, my_rank, 0, &part, NULL));
  expect_stripes(part, CORES / rank_count);
  ecclUniqueId id;
  ecclConfig_t config = config_with(CORES);
  SUCCEEDS(ecclGetUniqueId(&id));
  SUCCEEDS(ecclCommInitRankConfig(&part, 1, id, 0, &config));
  expect_stripes(part, CORES / rank_count);
  leave(comm);
}

struct share {
  ecclWork_t work;
  void *job;
  int thread, threads;
};

static void *run_share(void *argument) {
  const struct share *share = argument;
  share->work(share->job, share->thread, share->threads);
  return NULL;
}

static atomic_int pool_runs;

/* Rank r lends r + 1 threads. */
static void run_on_pool(ecclWork_t work, void *job, int most, void *caller) {
  CHECK(pthread_equal(*(pthread_t *)caller, pthread_self()) && most == THREADS);
  pool_runs++;
  struct share shares[THREADS];
  pthread_t threads[THREADS];
  int count = my_rank + 1;
  for (int i = 0; i < count; i++) {
    shares[i] = (struct share){work, job, i, count};
    threads[i] = start_thread(run_share, &shares[i]);
  }
  for (int i = 0; i < count; i++)
    await_thread(threads[i]);
}

static void the_programs_pool_serves_only_blocking_calls(void) {
  struct resources idle = resources_when_idle();
  pthread_t caller = pthread_self();
  ecclConfig_t config = config_with(THREADS);
  config.parallel = run_on_pool;
  config.parallelArg = &caller;
  ecclComm_t comm = join_with(&config);
  ecclStream_t stream = new_stream();
  for (int round = 0; round < 2 * rank_count; round++) {
    bool is_streamed = round % rank_count == my_rank;
    struct call call = long_sum();
    int runs_before = pool_runs;
    call_start(&call, comm, is_streamed ? stream : NULL);
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&call);
    CHECK(!is_streamed || pool_runs == runs_before);
  }
  CHECK(pool_runs > 0);
  EVENTUALLY(resources_in_use().threads == idle.threads + 1);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void a_bad_number_is_refused(void) {
  ecclComm_t comm;
  ecclConfig_t config = config_with(0);
  RETURNS(ecclInvalidArgument, ecclCommInitRankConfig(&comm, 1, shared_id(), 0, &config));
  CHECK_CONTAINS(ecclGetLastError(NULL), "threads is 0");
  config.size = offsetof(ecclConfig_t, parallel);
  expect_stripes(join_with(&config), 1);
}

/* ---- Failures ---- */

static void expect_failure(struct call call, ecclComm_t comm, ecclResult_t result,
                           const char *text) {
  call_prepare(&call, comm);
  RETURNS(result, call_issue(&call, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), text);
  call_release(&call);
}

static void ranks_differ_in_their_counts(void) {
  for (size_t other = 10; other < LONG_BYTES; other *= 25000) {
    ecclComm_t comm = join_with_threads(THREADS);
    expect_failure(my_rank ? long_sum() : sum_of(other), comm, ecclInvalidUsage, "collective 1");
    leave_together(comm);
  }
}

static void a_rank_stays_away(void) {
  ecclComm_t comm = join_with_threads(THREADS);
  call_run(long_sum(), comm);
  job_barrier();
  if (my_rank != 1) {
    SUCCEEDS(ecclCommSetTimeout(comm, 200));
    expect_failure(long_sum(), comm, ecclTimeout, "rank ");
  }
  leave_together(comm);
}

static void *die_soon(void *unused) {
  sleep_ms(30);
  die();
  return unused;
}

static void a_rank_dies_and_the_others_go_on(void) {
  ecclComm_t comm = join_with_threads(THREADS);
  struct call call = long_sum();
  call.zero_copy = true;
  call_prepare(&call, comm);
  job_barrier();
  if (my_rank == 2)
    start_thread(die_soon, NULL);
  ecclResult_t result = ecclSuccess;
  while (result == ecclSuccess)
    result = call_issue(&call, NULL);
  RETURNS(ecclRemoteError, result);
  CHECK_CONTAINS(ecclGetLastError(comm), "rank 2");
  call_release(&call);
  ecclComm_t smaller;
  SUCCEEDS(ecclCommShrink(comm, (int[]){2}, 1, &smaller, NULL, ECCL_SHRINK_ABORT));
  expect_stripes(smaller, THREADS);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_algorithm, .ranks = 2, .up_to = 3),
      CASE(the_bits_do_not_depend_on_the_threads, .ranks = 5),
      CASE(one_thread_drives_all_ranks, .ranks = 1),
      CASE(only_long_calls_start_threads_and_those_end, .ranks = 2),
      CASE(the_fewest_threads_or_cores_count, .ranks = 3),
      CASE(a_part_of_the_job_keeps_its_share_of_the_cores, .ranks = 3),
      CASE(the_programs_pool_serves_only_blocking_calls, .ranks = THREADS),
      CASE(a_bad_number_is_refused, .ranks = 1),
      CASE(ranks_differ_in_their_counts, .ranks = 2),
      CASE(a_rank_stays_away, .ranks = 3),
      CASE(a_rank_dies_and_the_others_go_on, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
