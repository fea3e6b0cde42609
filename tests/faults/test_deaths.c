/* Every survivor names the dead rank within a time limit, and can clean up without its peers. */
#include "faults/victim.h"
#include "support/message.h"

#include <unistd.h>

enum { DONE, HEARD, STOPPED };

static void expect_death(ecclResult_t result, ecclComm_t comm, int victim) {
  RETURNS(ecclRemoteError, result);
  check_within(1);
  check_names_rank(ecclGetLastError(comm), victim);
}

static ecclResult_t await_error(ecclComm_t comm) {
  EVENTUALLY(async_error(comm) != ecclSuccess);
  return async_error(comm);
}

static ecclResult_t receive_never_sent(int peer, ecclComm_t comm) {
  int never_sent;
  return ecclRecv(&never_sent, 1, ecclInt32, peer, comm, NULL);
}

static void idle_ranks_learn_of_a_death(void) {
  ecclComm_t comm = join();
  kill_ranks(RANK(3));
  expect_death(await_error(comm), comm, 3);
  CHECK_EQUAL(failed_ranks(comm), RANK(3));
  leave(comm);
}

/* Each rank waits for a rank to which it has no connection yet, and which aborts as soon as it
 * learns of the death. */
static void ranks_that_give_up_first_are_not_blamed(void) {
  ecclComm_t comm = join();
  kill_ranks(RANK(0));
  expect_death(receive_never_sent(my_rank < 3 ? 0 : my_rank - 2, comm), comm, 0);
  CHECK_EQUAL(failed_ranks(comm), RANK(0));
  SUCCEEDS(ecclCommAbort(comm));
}

static void ranks_that_give_up_in_another_communicator_are_not_blamed(void) {
  ecclComm_t first = join();
  ecclComm_t second = join();
  kill_ranks(RANK(0));
  if (my_rank % 2)
    expect_death(receive_never_sent(0, first), first, 0);
  else
    expect_death(receive_never_sent(my_rank - 1, second), second, 0);
  SUCCEEDS(ecclCommAbort(second));
  SUCCEEDS(ecclCommAbort(first));
}

static void a_death_before_the_first_use_of_a_pair(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  kill_ranks(RANK(2));
  SUCCEEDS(ecclCommPair(comm, 2, &pair));
  expect_death(ecclBarrier(pair, NULL), pair, 2);
  job_barrier_without(RANK(2), DONE);
  leave(comm);
}

static void a_death_before_the_first_use_of_a_split(void) {
  ecclComm_t comm = join();
  ecclComm_t half;
  SUCCEEDS(ecclCommSplit(comm, my_rank / 3, 0, &half, NULL));
  kill_ranks(RANK(1));
  if (my_rank < 3)
    expect_death(ecclBarrier(half, NULL), half, 1);
  else
    exercise(half);
  leave(half);
  leave(comm);
}

static void a_death_before_a_split(void) {
  ecclComm_t comm = join();
  ecclComm_t half = comm;
  kill_ranks(RANK(1));
  expect_death(ecclCommSplit(comm, my_rank % 2, 0, &half, NULL), comm, 1);
  CHECK(!half);
  leave(comm);
}

static void a_forked_child_does_not_hide_a_death(void) {
  ecclComm_t comm = join();
  exercise(comm);
  if (my_rank == 1 && fork() == 0) {
    EVENTUALLY(marks(DONE) == rank_count - 1);
    mark(DONE);
    _exit(EXIT_SUCCESS);
  }
  kill_ranks(RANK(1));
  expect_death(ecclBarrier(comm, NULL), comm, 1);
  mark(DONE);
  EVENTUALLY(marks(DONE) == rank_count);
  leave(comm);
}

static void expect_all_to_be_listed(unsigned victims) {
  ecclComm_t comm = join();
  kill_ranks(victims);
  RETURNS(ecclRemoteError, await_error(comm));
  check_within(1);
  EVENTUALLY((describe("listing ranks %#x", failed_ranks(comm)), failed_ranks(comm) == victims));
  int first = -1;
  int count = 0;
  SUCCEEDS(ecclCommGetFailedRanks(comm, &first, 1, &count));
  CHECK_EQUAL(first, __builtin_ctz(victims));
  CHECK_EQUAL(count, __builtin_popcount(victims));
  job_barrier_without(victims, DONE);
  leave(comm);
}

/* No survivor has a connection to ranks 3 and 4. */
static void adjacent_deaths_are_all_listed(void) {
  expect_all_to_be_listed(RANK(2) | RANK(3) | RANK(4) | RANK(5));
}

/* These deaths cut the ring of watched neighbours into pieces. */
static void scattered_deaths_are_all_listed(void) {
  expect_all_to_be_listed(RANK(0) | RANK(2) | RANK(4) | RANK(6));
}

/* Rank 3 reports the first death. It then dies together with all ranks that have a connection to
 * it. */
static void a_reporter_that_dies_is_listed_too(void) {
  const unsigned victims = RANK(2) | RANK(3) | RANK(4) | RANK(5);
  ecclComm_t comm = join();
  kill_ranks(RANK(4));
  RETURNS(ecclRemoteError, await_error(comm));
  job_barrier_without(RANK(4), HEARD);
  kill_ranks_at_once(victims, STOPPED);
  EVENTUALLY(failed_ranks(comm) == victims);
  job_barrier_without(victims, DONE);
  leave(comm);
}

static void ranks_that_abort_after_a_death_are_not_listed(void) {
  ecclComm_t comm = join();
  kill_ranks(RANK(3));
  EVENTUALLY(failed_ranks(comm));
  if (my_rank > 3) {
    sleep_ms(800);
    CHECK_EQUAL(failed_ranks(comm), RANK(3));
    job_barrier_without(RANK(0) | RANK(1) | RANK(2) | RANK(3), DONE);
  }
  SUCCEEDS(ecclCommAbort(comm));
}

static void destroy_ends_calls_that_need_a_dead_rank(void) {
  ecclComm_t comms[] = {join(), join()};
  ecclStream_t streams[] = {new_stream(), new_stream()};
  struct call calls[] = {sum_of(LONG_MESSAGE), sum_of(3)};
  for (int i = 0; i < 2 && my_rank != 2; i++)
    call_start(&calls[i], comms[i], streams[i]);
  kill_ranks(RANK(2));
  leave(comms[my_rank]);
  leave(comms[1 - my_rank]);
  check_within(1);
  for (int i = 0; i < 2; i++) {
    RETURNS(ecclRemoteError, ecclStreamSynchronize(streams[i]));
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    call_release(&calls[i]);
  }
}

static void peers_of_a_rank_that_aborts_are_told(void) {
  ecclComm_t comm = join();
  share_pids();
  start_clock();
  if (my_rank != 2) {
    expect_death(ecclBarrier(comm, NULL), comm, 2);
    CHECK_EQUAL(failed_ranks(comm), 0);
  }
  SUCCEEDS(ecclCommAbort(comm));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(idle_ranks_learn_of_a_death, .ranks = 7, .everywhere = true),
      CASE(ranks_that_give_up_first_are_not_blamed, .ranks = 8, .everywhere = true),
      CASE(ranks_that_give_up_in_another_communicator_are_not_blamed, .ranks = 5,
           .everywhere = true),
      CASE(a_death_before_the_first_use_of_a_pair, .ranks = 5, .everywhere = true),
      CASE(a_death_before_the_first_use_of_a_split, .ranks = 6, .everywhere = true),
      CASE(a_death_before_a_split, .ranks = 4, .everywhere = true),
      CASE(a_forked_child_does_not_hide_a_death, .ranks = 3, .everywhere = true),
      CASE(adjacent_deaths_are_all_listed, .ranks = 8, .everywhere = true),
      CASE(scattered_deaths_are_all_listed, .ranks = 8, .everywhere = true),
      CASE(a_reporter_that_dies_is_listed_too, .ranks = 8),
      CASE(ranks_that_abort_after_a_death_are_not_listed, .ranks = 6),
      CASE(destroy_ends_calls_that_need_a_dead_rank, .ranks = 3, .everywhere = true),
      CASE(peers_of_a_rank_that_aborts_are_told, .ranks = 5, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
