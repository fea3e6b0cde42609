/* Ranks that are stopped, late or merely slow. */
#include "faults/victim.h"
#include "support/message.h"

#include <time.h>

/* The library's delay before it warns of a stall, in nanoseconds. */
extern int64_t watchdog_warning_time;

enum { DONE, WARNED };

/* Long enough for the intermediate ranks to answer the watchdog's probes. */
enum { TIMEOUT_MS = 700 };

/* Each rank waits for the rank below it, so only rank 1 waits for the victim. Only the last rank
 * has a timeout. */
static void wait_in_a_chain(ecclComm_t comm) {
  int never_sent;
  if (my_rank == rank_count - 1)
    SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
  RETURNS(ecclTimeout, ecclRecv(&never_sent, 1, ecclInt32, my_rank - 1, comm, NULL));
  check_names_rank(ecclGetLastError(comm), 0);
  CHECK_CONTAINS(ecclGetLastError(comm), "reported by rank 3");
  CHECK_CONTAINS(ecclGetLastError(comm), "collective 1, all_reduce(count=7, int32, sum)");
  CHECK_EQUAL(failed_ranks(comm), 0);
}

static void a_stopped_rank_is_named_through_those_that_wait(void) {
  ecclComm_t comm = join();
  call_run(sum_of(7), comm);
  stop_rank(0);
  if (my_rank == 0) {
    RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
  } else {
    wait_in_a_chain(comm);
    CHECK_CONTAINS(ecclGetLastError(comm), "does not answer");
    resume_when_done(0, DONE);
  }
  leave_together(comm);
}

static void a_rank_that_never_calls_is_named_through_those_that_wait(void) {
  ecclComm_t comm = join();
  call_run(sum_of(7), comm);
  share_pids();
  if (my_rank != 0) {
    wait_in_a_chain(comm);
    CHECK_CONTAINS(ecclGetLastError(comm), "is behind");
  }
  leave_together(comm);
}

static void a_collective_names_the_stopped_rank_on_all(void) {
  enum { VICTIM = 3 };
  ecclComm_t comm = join();
  struct call call = sum_of(LONG_MESSAGE);
  call_prepare(&call, comm);
  stop_rank(VICTIM);
  SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
  RETURNS(ecclTimeout, call_issue(&call, NULL));
  check_names_rank(ecclGetLastError(comm), VICTIM);
  if (my_rank != VICTIM)
    resume_when_done(VICTIM, DONE);
  call_release(&call);
  leave_together(comm);
}

static void a_slow_rank_gets_a_warning_and_no_error(void) {
  watchdog_warning_time = INT64_C(1000000) * TIMEOUT_MS;
  capture_log();
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclBarrier(comm, NULL));
  stop_rank(1);
  struct call call = sum_of(5);
  call_start(&call, comm, stream);
  if (my_rank != 1) {
    EVENTUALLY(strstr(captured_log(), "no progress for"));
    check_names_rank(captured_log(), 1);
    CHECK_CONTAINS(captured_log(), "collective 1, barrier()");
    resume_when_done(1, WARNED);
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  exercise(comm);
  CHECK_EQUAL(failed_ranks(comm), 0);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void calls_that_stall_together_get_one_warning(void) {
  enum { RECEIVES = 5000 };
  watchdog_warning_time = INT64_C(1000000) * TIMEOUT_MS;
  capture_log();
  ecclComm_t comms[] = {join(), join()};
  ecclStream_t stream = new_stream();
  static int values[RECEIVES];
  if (my_rank == 1)
    await_marks(WARNED, 1);
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < RECEIVES; i++)
    SUCCEEDS(my_rank ? ecclSend(&values[i], 1, ecclInt32, 0, comms[i % 2], stream)
                     : ecclRecv(&values[i], 1, ecclInt32, 1, comms[i % 2], stream));
  SUCCEEDS(ecclBarrier(comms[0], stream));
  SUCCEEDS(ecclGroupEnd());
  if (my_rank == 0) {
    EVENTUALLY(strstr(captured_log(), "no progress for"));
    sleep_ms(TIMEOUT_MS / 2);
    CHECK_CONTAINS(captured_log(), "(5001 calls of this process have stalled)");
    CHECK(!strstr(strstr(captured_log(), "no progress for") + 1, "no progress for"));
    mark(WARNED);
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comms[0]);
  leave(comms[1]);
}

static void the_last_calls_are_logged_on_failure(void) {
  capture_log();
  ecclComm_t comm = join();
  for (size_t count = 1; count <= 20; count++)
    call_run(sum_of(count), comm);
  job_barrier(); /* the timeout must not fail the other rank's last sum */
  if (my_rank == 0) {
    send_message(SHORT_MESSAGE, 0, 1, 9, comm);
    SUCCEEDS(ecclCommSetTimeout(comm, 50));
    RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
    const char *send = strstr(captured_log(), "recent call: send(count=3, int32, peer=1, tag=9)");
    CHECK(send);
    CHECK_CONTAINS(send, "recent call: collective 21, barrier()");
  }
  EVENTUALLY(strstr(captured_log(), "recent call: collective 20, all_reduce(count=20, int32"));
  CHECK(!strstr(captured_log(), "collective 1,"));
  leave_together(comm);
}

/* Rank 0 issues all its calls at once, so its last call completes long after the timeout. */
static void the_timeout_counts_time_without_progress(void) {
  enum { CALLS = 8 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
  job_barrier();
  for (int i = 0; i < CALLS; i++) {
    sleep_ms(my_rank * TIMEOUT_MS / 5);
    SUCCEEDS(ecclBarrier(comm, stream));
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void abort_and_destroy_do_not_wait_for_a_stopped_rank(void) {
  enum { VICTIM = 2 };
  ecclComm_t comms[] = {join(), join(), join()};
  ecclStream_t stream = new_stream();
  for (int i = 0; i < 3; i++)
    exercise(comms[i]);
  struct call call = sum_of(8 * LONG_MESSAGE);
  call_prepare(&call, comms[0]);
  stop_rank(VICTIM);
  SUCCEEDS(call_issue(&call, stream));
  RETURNS(my_rank == VICTIM ? ecclRemoteError : ecclInProgress,
          ecclStreamSynchronizeFor(stream, my_rank == VICTIM ? 30000 : 20));
  if (my_rank != VICTIM)
    job_barrier_without(RANK(VICTIM), WARNED);
  for (int i = 0; i < 3; i++) {
    int next = (my_rank + i) % 3;
    start_clock();
    SUCCEEDS(next == 0 ? ecclCommAbort(comms[next]) : ecclCommDestroy(comms[next]));
    check_within(1);
  }
  if (my_rank != VICTIM)
    resume_when_done(VICTIM, DONE);
  ecclStreamDestroy(stream);
  call_release(&call);
}

static double seconds_of_processor(void) {
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static int do_nothing(void *unused) {
  (void)unused;
  return 0;
}

/* Rank 0 is late for a collective, a stream's collective, a receive and a wait with an idle
 * function. */
static void waiting_takes_under_2_percent_of_a_core(void) {
  enum { WAIT_MS = 1500 };
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = my_rank == 4 ? do_nothing : NULL;
  ecclComm_t comm = join_with(&config);
  ecclStream_t stream = new_stream();
  exercise(comm);
  double start = seconds_now();
  double used = seconds_of_processor();
  if (my_rank == 0) {
    sleep_ms(WAIT_MS);
    send_message(SHORT_MESSAGE, 0, 3, 0, comm);
  } else if (my_rank == 3) {
    receive_message(SHORT_MESSAGE, 0, 0, 0, comm);
  }
  SUCCEEDS(ecclBarrier(comm, my_rank == 2 ? stream : NULL));
  SUCCEEDS(ecclStreamSynchronize(stream));
  double share = (seconds_of_processor() - used) / (seconds_now() - start);
  if (share > 0.02)
    FAIL("waiting took %.1f%% of a core", 100 * share);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

/* A completed call shows that the peer has made it only if this rank needed the peer's data. */
static void a_stopped_ranks_last_known_call_is_one_that_needed_it(void) {
  ecclComm_t comm = join();
  int value = 0;
  SUCCEEDS(ecclReduce(&value, &value, 1, ecclInt32, ecclSum, 0, comm, NULL));
  SUCCEEDS(ecclReduce(&value, &value, 1, ecclInt32, ecclSum, 1, comm, NULL));
  SUCCEEDS(ecclBroadcast(&value, &value, 1, ecclInt32, 0, comm, NULL));
  stop_rank(1);
  if (my_rank == 0) {
    SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
    RETURNS(ecclTimeout, ecclBarrier(comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(comm), "last known call was collective 1, reduce");
    resume_when_done(1, DONE);
  }
  leave_together(comm);
}

/* The send times out on a pair while the receiver is stopped with its receive posted. The parent
 * shares the channel, and must go on using every cell of it. */
static void a_failed_zero_copy_send_delivers_nothing(void) {
  enum { BYTES = 200 * KIB, HAS_FAILED = 0 };
  ecclComm_t comm = join();
  ecclComm_t pair = NULL;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  ecclStream_t stream = new_stream();
  void *buffer = NULL;
  SUCCEEDS(ecclMemAlloc(&buffer, BYTES));
  struct call shift = {SHIFT, ecclUint8, .count = 65 * KIB, .root = 1, .zero_copy = true};
  call_run(shift, comm);
  if (my_rank == 0)
    SUCCEEDS(ecclRecv(buffer, BYTES, ecclInt8, 1, pair, stream));
  stop_rank(0);
  if (my_rank == 0) {
    CHECK(ecclStreamSynchronize(stream) != ecclSuccess);
  } else {
    SUCCEEDS(ecclCommSetTimeout(pair, 100));
    RETURNS(ecclTimeout, ecclSend(buffer, BYTES, ecclInt8, 0, pair, NULL));
    memset(buffer, 7, BYTES);
    resume_when_done(0, HAS_FAILED);
  }
  for (; shift.seed < 70; shift.seed++)
    call_run(shift, comm);
  (void)ecclStreamDestroy(stream);
  leave_together(comm);
  SUCCEEDS(ecclMemFree(buffer));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_stopped_rank_is_named_through_those_that_wait, .ranks = 4, .everywhere = true),
      CASE(a_rank_that_never_calls_is_named_through_those_that_wait, .ranks = 4,
           .everywhere = true),
      CASE(a_collective_names_the_stopped_rank_on_all, .ranks = 6, .everywhere = true),
      CASE(a_slow_rank_gets_a_warning_and_no_error, .ranks = 3, .everywhere = true),
      CASE(calls_that_stall_together_get_one_warning, .ranks = 2),
      CASE(the_last_calls_are_logged_on_failure, .ranks = 2),
      CASE(the_timeout_counts_time_without_progress, .ranks = 2),
      CASE(abort_and_destroy_do_not_wait_for_a_stopped_rank, .ranks = 3, .everywhere = true),
      CASE(waiting_takes_under_2_percent_of_a_core, .ranks = 5, .everywhere = true,
           .skip = SANITIZED),
      CASE(a_stopped_ranks_last_known_call_is_one_that_needed_it, .ranks = 2),
      CASE(a_failed_zero_copy_send_delivers_nothing, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
