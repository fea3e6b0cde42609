/* Several threads of one process in the library at once. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/random.h"

enum { THREADS = 4, ROUNDS = SANITIZED ? 30 : 100 };

struct worker {
  int index;
  ecclComm_t comm;
  ecclUniqueId id;
};

static void run_workers(void *(*body)(void *), struct worker *workers) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i].index = i;
    threads[i] = start_thread(body, &workers[i]);
  }
  for (int i = 0; i < THREADS; i++)
    await_thread(threads[i]);
}

static void run_assorted_calls(ecclComm_t comm, uint64_t random) {
  ecclStream_t stream = new_stream();
  for (int round = 0; round < ROUNDS; round++) {
    struct call call = call_draw(round % KIND_COUNT, &random);
    call.count = draw_below(&random, round % 10 ? 100 : 30000);
    call_start(&call, comm, round % 2 ? stream : NULL);
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&call);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
}

static void *act_as_rank(void *argument) {
  struct worker *worker = argument;
  int rank;
  SUCCEEDS(ecclCommUserRank(worker->comm, &rank));
  CHECK_EQUAL(rank, worker->index);
  run_assorted_calls(worker->comm, 1);
  ecclComm_t half;
  SUCCEEDS(ecclCommSplit(worker->comm, rank % 2, 0, &half, NULL));
  exercise(half);
  leave(half);
  leave(worker->comm);
  return NULL;
}

static void init_all_with_a_thread_for_each_rank(void) {
  ecclComm_t comms[THREADS];
  struct worker workers[THREADS];
  SUCCEEDS(ecclCommInitAll(comms, THREADS));
  for (int i = 0; i < THREADS; i++)
    workers[i].comm = comms[i];
  run_workers(act_as_rank, workers);
}

static void init_all_with_a_stream_for_each_rank(void) {
  enum { RANKS = 3 };
  ecclComm_t comms[RANKS];
  ecclStream_t streams[RANKS];
  struct call calls[RANKS];
  SUCCEEDS(ecclCommInitAll(comms, RANKS));
  for (int i = 0; i < RANKS; i++) {
    streams[i] = new_stream();
    calls[i] = sum_of(LONG_MESSAGE);
    call_start(&calls[i], comms[i], streams[i]);
  }
  for (int i = 0; i < RANKS; i++) {
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
    call_verify(&calls[i]);
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    leave(comms[i]);
  }
}

static void *use_own_communicator(void *argument) {
  struct worker *worker = argument;
  SUCCEEDS(ecclCommInitRank(&worker->comm, rank_count, worker->id, my_rank));
  run_assorted_calls(worker->comm, worker->index);
  leave(worker->comm);
  return NULL;
}

static void a_communicator_for_each_thread(void) {
  struct worker workers[THREADS];
  for (int i = 0; i < THREADS; i++)
    workers[i].id = shared_id();
  run_workers(use_own_communicator, workers);
}

static void *use_own_tag(void *argument) {
  struct worker *worker = argument;
  int tag = worker->index;
  if (tag == 0) {
    run_assorted_calls(worker->comm, 1);
    return NULL;
  }
  for (int round = 0; round < ROUNDS; round++) {
    size_t count = round % 10 ? SHORT_MESSAGE : LONG_MESSAGE / 8;
    if ((round / 3 + tag) % 2 == my_rank)
      send_message(count, round * THREADS + tag, 1 - my_rank, tag, worker->comm);
    else
      receive_message(count, round * THREADS + tag, 1 - my_rank, tag, worker->comm);
  }
  return NULL;
}

static void *count_ranks_repeatedly(void *argument) {
  struct worker *worker = argument;
  for (int round = 0; round < ROUNDS; round++) {
    int ranks = 1;
    SUCCEEDS(ecclAllReduce(&ranks, &ranks, 1, ecclInt32, ecclSum, worker->comm, NULL));
    CHECK_EQUAL(ranks, rank_count);
  }
  return NULL;
}

static void share_communicator(void *(*body)(void *)) {
  ecclComm_t comm = join();
  struct worker workers[THREADS];
  for (int i = 0; i < THREADS; i++)
    workers[i].comm = comm;
  run_workers(body, workers);
  leave(comm);
}

static void threads_share_a_communicator_by_tag(void) {
  share_communicator(use_own_tag);
}

/* The calls are all alike, so they match however the threads interleave. */
static void threads_race_to_issue_collectives(void) {
  share_communicator(count_ranks_repeatedly);
}

static void *run_outside_group(void *comm) {
  CHECK_EQUAL(strlen(ecclGetLastError(NULL)), 0);
  exercise(comm);
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  return NULL;
}

static void groups_and_last_errors_belong_to_their_thread(void) {
  ecclComm_t comm = join();
  RETURNS(ecclInvalidArgument, ecclGetVersion(NULL));
  SUCCEEDS(ecclGroupStart());
  await_thread(start_thread(run_outside_group, comm));
  SUCCEEDS(ecclGroupEnd());
  leave(comm);
}

enum { BLOCKED };

static int report_blocked(void *armed) {
  if (*(bool *)armed)
    mark(BLOCKED);
  return 0;
}

static void *block_until_aborted(void *comm) {
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
  CHECK(ecclGetLastError(NULL)[0]);
  return NULL;
}

static void *split_until_aborted(void *comm) {
  ecclComm_t part = comm;
  CHECK(ecclCommSplit(comm, 0, 0, &part, NULL) != ecclSuccess && !part);
  return NULL;
}

static void abort_under(void *(*block)(void *), bool is_revoked) {
  bool armed = false;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = report_blocked;
  config.idleArg = &armed;
  ecclComm_t comm = join_with(&config);
  job_barrier();
  if (my_rank == 0) {
    if (is_revoked)
      SUCCEEDS(ecclCommRevoke(comm, 0));
    armed = true;
    pthread_t thread = start_thread(block, comm);
    await_marks(BLOCKED, 1);
    SUCCEEDS(ecclCommAbort(comm));
    await_thread(thread);
  }
  job_barrier();
  if (my_rank != 0) {
    int never_sent;
    RETURNS(ecclRemoteError, ecclRecv(&never_sent, 1, ecclInt32, 0, comm, NULL));
    leave(comm);
  }
}

static void abort_frees_a_blocked_thread(void) {
  abort_under(block_until_aborted, false);
}

static void abort_ends_the_split_of_a_revoked_communicator(void) {
  abort_under(split_until_aborted, true);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(init_all_with_a_thread_for_each_rank, .ranks = 1),
      CASE(init_all_with_a_stream_for_each_rank, .ranks = 1),
      CASE(a_communicator_for_each_thread, .ranks = 3, .everywhere = true),
      CASE(threads_share_a_communicator_by_tag, .ranks = 2, .everywhere = true),
      CASE(threads_race_to_issue_collectives, .ranks = 3, .everywhere = true),
      CASE(groups_and_last_errors_belong_to_their_thread, .ranks = 2),
      CASE(abort_ends_the_split_of_a_revoked_communicator, .ranks = 3),
      CASE(abort_frees_a_blocked_thread, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
