/* Peers that stall, die or leave. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

enum { GONE, DONE };

/* A limit that also covers initialisation must leave time for it on a busy machine. */
enum { SHORT_TIMEOUT_MS = 100, INIT_TIMEOUT_MS = SANITIZED ? 3000 : 1000 };

static void check_error_names(ecclComm_t comm, int rank) {
  char words[32];
  snprintf(words, sizeof words, "rank %d", rank);
  CHECK_CONTAINS(ecclGetLastError(comm), words);
}

static void initialisation_times_out(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = INIT_TIMEOUT_MS;
  ecclComm_t comm;
  RETURNS(ecclTimeout,
          ecclCommInitRankConfig(&comm, rank_count + 1, shared_id(), my_rank, &config));
  CHECK(ecclGetLastError(NULL)[0]);
  job_barrier();
}

/* Only rank 0 has a deadline; rank 1 hears of it, and rank 2 never calls. */
static void a_collective_times_out(void) {
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == 0)
    SUCCEEDS(ecclCommSetTimeout(comm, SHORT_TIMEOUT_MS));
  if (my_rank != 2) {
    struct call call = sum_of(5);
    call_prepare(&call, comm);
    RETURNS(ecclTimeout, call_issue(&call, NULL));
    RETURNS(ecclTimeout, async_error(comm));
    RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
    call_release(&call);
  }
  leave_together(comm);
}

static void expect_receive_to_time_out(ecclComm_t comm, int timeout_ms, ecclStream_t stream) {
  job_barrier();
  if (my_rank == 0) {
    int never_sent;
    double start = seconds_now();
    ecclResult_t result = ecclRecv(&never_sent, 1, ecclInt32, 1, comm, stream);
    if (stream) {
      SUCCEEDS(result);
      result = ecclStreamSynchronize(stream);
    }
    RETURNS(ecclTimeout, result);
    CHECK(seconds_now() - start >= 0.9e-3 * timeout_ms);
    check_error_names(comm, 1);
  }
  leave_together(comm);
}

static void a_receive_times_out(void) {
  ecclStream_t streams[] = {NULL, new_stream()};
  for (int i = 0; i < 2; i++) {
    ecclComm_t comm = join();
    SUCCEEDS(ecclCommSetTimeout(comm, SHORT_TIMEOUT_MS));
    expect_receive_to_time_out(comm, SHORT_TIMEOUT_MS, streams[i]);
  }
  SUCCEEDS(ecclStreamDestroy(streams[1]));
}

static void the_environment_sets_the_timeout(void) {
  char seconds[16];
  snprintf(seconds, sizeof seconds, "%d", INIT_TIMEOUT_MS / 1000);
  set_variable("ECCL_TIMEOUT", seconds);
  expect_receive_to_time_out(join(), INIT_TIMEOUT_MS, NULL);
}

static void a_split_inherits_the_timeout(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = INIT_TIMEOUT_MS;
  set_variable("ECCL_TIMEOUT", "0");
  ecclComm_t comm = join_with(&config);
  ecclComm_t child;
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &child, NULL));
  expect_receive_to_time_out(child, INIT_TIMEOUT_MS, NULL);
  leave(comm);
}

static void a_timeout_of_zero_is_none(void) {
  ecclComm_t comm = join();
  SUCCEEDS(ecclCommSetTimeout(comm, 10));
  SUCCEEDS(ecclCommSetTimeout(comm, 0));
  if (my_rank == 1)
    sleep_ms(SHORT_TIMEOUT_MS);
  call_run(sum_of(5), comm);
  leave(comm);
}

static void a_failed_receive_leaves_its_buffer_alone(void) {
  ecclComm_t comm = join();
  int *message = my_rank == 0 ? allocate(LONG_MESSAGE * sizeof(int)) : new_message(LONG_MESSAGE, 1);
  job_barrier();
  if (my_rank == 0) {
    SUCCEEDS(ecclCommSetTimeout(comm, SHORT_TIMEOUT_MS));
    RETURNS(ecclTimeout, ecclRecv(message, LONG_MESSAGE, ecclInt32, 1, comm, NULL));
  }
  job_barrier();
  if (my_rank == 1) {
    ecclResult_t result = ecclSend(message, LONG_MESSAGE, ecclInt32, 0, comm, NULL);
    RETURNS(ecclTimeout, result == ecclSuccess ? ecclBarrier(comm, NULL) : result);
  }
  leave_together(comm);
  CHECK(my_rank == 1 || all_bytes_are(message, LONG_MESSAGE * sizeof(int), 0));
  free(message);
}

static void expect_remote_error_and_leave(ecclResult_t result, ecclComm_t comm, int victim) {
  RETURNS(ecclRemoteError, result);
  check_error_names(comm, victim);
  RETURNS(ecclRemoteError, async_error(comm));
  RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
  mark(DONE);
  await_marks(DONE, rank_count - 1);
  leave(comm);
}

static void a_peer_is_killed_between_calls(void) {
  ecclComm_t comm = join();
  exercise(comm);
  job_barrier();
  if (my_rank == 0)
    die();
  expect_remote_error_and_leave(ecclBarrier(comm, NULL), comm, 0);
}

static void a_peer_is_killed_amid_calls(void) {
  enum { VICTIM = 1 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  call_prepare(&call, comm);
  job_barrier();
  if (my_rank == VICTIM) {
    for (int i = 0; i < 100; i++)
      SUCCEEDS(call_issue(&call, i < 2 ? NULL : stream));
    sleep_ms(3);
    die();
  }
  ecclResult_t result;
  do
    result = call_issue(&call, NULL);
  while (result == ecclSuccess);
  call_release(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  expect_remote_error_and_leave(result, comm, VICTIM);
}

/* Each survivor waits for the next rank, so only the last survivor waits for the victim. */
static void every_survivor_hears_of_a_killed_peer(void) {
  int victim = rank_count - 1;
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == victim)
    die();
  int never_sent;
  expect_remote_error_and_leave(ecclRecv(&never_sent, 1, ecclInt32, my_rank + 1, comm, NULL), comm,
                                victim);
}

static void a_pair_outlives_a_third_rank(void) {
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == 2)
    die();
  ecclResult_t result = ecclBarrier(comm, NULL);
  ecclComm_t pair;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  exercise(pair);
  expect_remote_error_and_leave(result, comm, 2);
}

static void carry_on_until_rank_2_is_needed(ecclComm_t comm) {
  await_marks(GONE, 1);
  /* Give the notice of rank 2's exit time to arrive, to show that it does no harm. */
  sleep_ms(50);
  if (my_rank == 0) {
    receive_message(SHORT_MESSAGE, 2, 2, 0, comm);
    send_message(LONG_MESSAGE, 0, 1, 0, comm);
  } else {
    receive_message(LONG_MESSAGE, 0, 0, 0, comm);
  }
  SUCCEEDS(async_error(comm));
  mark(GONE);
  await_marks(GONE, rank_count);
  expect_remote_error_and_leave(ecclBarrier(comm, NULL), comm, 2);
}

static void a_peer_destroys_its_communicator(void) {
  ecclComm_t comm = join();
  /* Keeps the connections between the processes open, so that the peers cannot learn of the destroy
   * from a closed socket. */
  ecclComm_t other = join();
  if (my_rank == 2) {
    send_message(SHORT_MESSAGE, 2, 0, 0, comm);
    leave(comm);
    mark(GONE);
  } else {
    carry_on_until_rank_2_is_needed(comm);
  }
  exercise(other);
  leave(other);
}

static void a_peer_exits_without_destroying(void) {
  static volatile ecclComm_t comm; /* where the leak check finds it */
  comm = join();
  if (my_rank == 2) {
    send_message(SHORT_MESSAGE, 2, 0, 0, comm);
    mark(GONE);
  } else {
    carry_on_until_rank_2_is_needed(comm);
  }
}

static void a_rank_that_finishes_and_leaves_causes_no_error(void) {
  for (int i = 0; i < 2 * KIND_COUNT; i++) {
    ecclComm_t comm = join();
    if (my_rank == i % rank_count)
      sleep_ms(3);
    call_run((struct call){.kind = i / 2, .type = ecclInt32, .count = i % 2 ? 40001 : 3, .root = 1},
             comm);
    SUCCEEDS(async_error(comm));
    leave(comm);
  }
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(initialisation_times_out, .ranks = 2),
      CASE(a_collective_times_out, .ranks = 3, .everywhere = true),
      CASE(a_receive_times_out, .ranks = 2, .everywhere = true),
      CASE(the_environment_sets_the_timeout, .ranks = 2),
      CASE(a_split_inherits_the_timeout, .ranks = 2),
      CASE(a_timeout_of_zero_is_none, .ranks = 2),
      CASE(a_failed_receive_leaves_its_buffer_alone, .ranks = 2, .everywhere = true),
      CASE(a_peer_is_killed_between_calls, .ranks = 2, .up_to = 4, .everywhere = true),
      CASE(a_peer_is_killed_amid_calls, .ranks = 2, .up_to = 4, .everywhere = true),
      CASE(every_survivor_hears_of_a_killed_peer, .ranks = 5, .everywhere = true),
      CASE(a_pair_outlives_a_third_rank, .ranks = 3, .everywhere = true),
      CASE(a_peer_destroys_its_communicator, .ranks = 3, .everywhere = true),
      CASE(a_peer_exits_without_destroying, .ranks = 3, .everywhere = true),
      CASE(a_rank_that_finishes_and_leaves_causes_no_error, .ranks = 4, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
