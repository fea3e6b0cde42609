/* The quorum rule of a shrink: two disjoint groups of ranks never both continue from one failed
 * communicator. */
#include "faults/victim.h"
#include "support/connections.h"

enum { DONE, TRIED };

static ecclConfig_t short_timeout_config(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = SANITIZED ? 1000 : 400;
  return config;
}

static ecclResult_t shrink_to(unsigned survivors, ecclComm_t comm, ecclComm_t *smaller,
                              const ecclConfig_t *config, int flags) {
  return shrink_without(~survivors & (RANK(rank_count) - 1), comm, smaller, config, flags);
}

static void shrink_and_check(unsigned survivors, ecclComm_t comm, int flags) {
  ecclComm_t smaller;
  SUCCEEDS(shrink_to(survivors, comm, &smaller, NULL, flags));
  leave(comm);
  CHECK_EQUAL(members_of(smaller), survivors);
  leave(smaller);
}

static void expect_refusal(unsigned survivors, ecclComm_t comm, int flags, const char *words) {
  ecclComm_t smaller;
  ecclConfig_t config = short_timeout_config();
  RETURNS(ecclInvalidUsage, shrink_to(survivors, comm, &smaller, &config, flags));
  CHECK_CONTAINS(ecclGetLastError(NULL), words);
}

/* ---- Broken connections ---- */

static void a_broken_connection_is_no_death(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  exercise(comm);
  SUCCEEDS(ecclCommPair(comm, my_rank ^ 1, &pair));
  job_barrier();
  start_clock();
  if (my_rank == 1)
    CHECK(break_connection(process_of(comm, 2)));
  EVENTUALLY(async_error(comm) == ecclRemoteError);
  check_within(1);
  CHECK_CONTAINS(ecclGetLastError(comm), "the connection broke between rank");
  exercise(pair);
  job_barrier();
  CHECK_EQUAL(failed_ranks(comm), 0);
  comm = recover(comm);
  CHECK_EQUAL(members_of(comm), RANK(rank_count) - 1);
  exercise(comm);
  leave(comm);
}

static void a_stopped_rank_whose_connection_breaks_is_not_listed(void) {
  ecclComm_t comm = join();
  stop_rank(1);
  if (my_rank != 1) {
    start_clock();
    CHECK(break_connection(process_of(comm, 1)));
    RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
    check_within(1);
    check_names_rank(ecclGetLastError(comm), 1);
    CHECK_EQUAL(failed_ranks(comm), 0);
    resume_when_done(1, DONE);
  }
  shrink_and_check(RANK(0) | RANK(1), comm, ECCL_SHRINK_ABORT);
}

static void a_rank_that_dies_after_a_break_is_listed(void) {
  ecclComm_t comm = join();
  if (my_rank == 0)
    CHECK(break_connection(process_of(comm, 1)));
  EVENTUALLY(async_error(comm) == ecclRemoteError);
  kill_ranks(RANK(0));
  EVENTUALLY(failed_ranks(comm) == RANK(0));
  shrink_and_check(RANK(1), comm, ECCL_SHRINK_ABORT);
}

/* ---- Minorities ---- */

static void a_minority_goes_on_if_the_others_acknowledge(void) {
  ecclComm_t comm = join();
  if (my_rank == 3) {
    shrink_and_check(RANK(3), comm, ECCL_SHRINK_ABORT);
    mark(DONE);
    return;
  }
  await_marks(DONE, 1);
  expect_refusal(RANK(0) | RANK(1) | RANK(2), comm, ECCL_SHRINK_ABORT | ECCL_SHRINK_FORCE,
                 "excluded by an earlier shrink");
  leave(comm);
}

static void a_minority_goes_on_if_the_others_have_left(void) {
  ecclComm_t comm = join();
  if (my_rank == 2) {
    await_marks(DONE, 2);
    shrink_and_check(RANK(2), comm, ECCL_SHRINK_ABORT);
  } else {
    SUCCEEDS(ecclCommAbort(comm));
    mark(DONE);
  }
}

/* With two ranks, rank 0 wins the tie, so rank 1 is the minority. */
static void a_minority_needs_force_to_leave_a_silent_rank_behind(void) {
  ecclComm_t comm = join();
  stop_rank(0);
  if (my_rank == 0) {
    RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
    expect_refusal(RANK(0), comm, ECCL_SHRINK_ABORT, "excluded by an earlier shrink");
    leave(comm);
    return;
  }
  expect_refusal(RANK(1), comm, ECCL_SHRINK_ABORT, "1 of 2 ranks are no majority");
  check_names_rank(ecclGetLastError(NULL), 0);
  shrink_and_check(RANK(1), comm, ECCL_SHRINK_ABORT | ECCL_SHRINK_FORCE);
  resume_when_done(0, DONE);
}

/* The other ranks have exited by the time that rank 1 is resumed. It must not conclude that it is
 * the only survivor. */
static void a_rank_that_wakes_after_its_exclusion_does_not_go_on(void) {
  ecclComm_t comm = join();
  stop_rank(1);
  if (my_rank == 1) {
    expect_refusal(RANK(1), comm, ECCL_SHRINK_ABORT, "go");
    leave(comm);
    return;
  }
  shrink_and_check(RANK(0) | RANK(2), comm, ECCL_SHRINK_DEFAULT);
  resume_when_done(1, DONE);
}

static void ranks_that_exclude_each_other_do_not_both_go_on(void) {
  for (int round = 0; round < 3; round++) {
    ecclComm_t comm = join();
    ecclComm_t smaller;
    ecclConfig_t config = short_timeout_config();
    int before = marks(TRIED);
    job_barrier();
    if (shrink_to(RANK(my_rank), comm, &smaller, &config, ECCL_SHRINK_ABORT) == ecclSuccess)
      mark(TRIED);
    leave_together(comm);
    leave(smaller);
    CHECK(marks(TRIED) <= before + 1);
  }
}

static void a_later_shrink_cannot_take_an_excluded_rank_back(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller = NULL;
  if (my_rank != 2)
    SUCCEEDS(shrink_to(RANK(0) | RANK(1), comm, &smaller, NULL, ECCL_SHRINK_ABORT));
  job_barrier();
  if (my_rank != 0)
    expect_refusal(RANK(1) | RANK(2), comm, ECCL_SHRINK_ABORT, "excluded by an earlier shrink");
  leave_together(comm);
  leave(smaller);
}

/* Rank 0's shrink is acknowledged by rank 1, but not by the stopped rank 2. */
static void a_shrink_that_fails_frees_those_that_acknowledged_it(void) {
  ecclComm_t comm = join();
  stop_rank(2);
  if (my_rank == 0)
    expect_refusal(RANK(0), comm, ECCL_SHRINK_ABORT, "no majority");
  if (my_rank != 2)
    resume_when_done(2, TRIED);
  shrink_and_check(RANK(0) | RANK(1) | RANK(2), comm, ECCL_SHRINK_ABORT);
}

/* Ranks 0 and 1 have acknowledged rank 3's shrink, and never hear how it ended. */
static void a_minority_that_dies_undecided_blocks_no_later_shrink(void) {
  ecclComm_t comm = join();
  share_pids();
  if (my_rank == 3) {
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.idle = die_after_idle_calls;
    config.idleArg = &(int){40};
    await_stop(2);
    shrink_to(RANK(3), comm, &comm, &config, ECCL_SHRINK_ABORT);
    FAIL("the shrink has ended without rank 2");
  }
  if (my_rank != 2)
    EVENTUALLY(failed_ranks(comm) == RANK(3));
  kill_ranks_at_once(RANK(2) | RANK(3), TRIED);
  comm = recover(comm);
  CHECK_EQUAL(members_of(comm), RANK(0) | RANK(1));
  leave(comm);
}

static void halves_of_a_healthy_communicator_may_both_shrink(void) {
  shrink_and_check(my_rank < 2 ? RANK(0) | RANK(1) : RANK(2) | RANK(3), join(),
                   ECCL_SHRINK_DEFAULT);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_broken_connection_is_no_death, .ranks = 4, .everywhere = true),
      CASE(a_stopped_rank_whose_connection_breaks_is_not_listed, .ranks = 2, .everywhere = true),
      CASE(a_rank_that_dies_after_a_break_is_listed, .ranks = 2, .everywhere = true),
      CASE(a_minority_goes_on_if_the_others_acknowledge, .ranks = 4, .everywhere = true),
      CASE(a_minority_goes_on_if_the_others_have_left, .ranks = 3),
      CASE(a_minority_needs_force_to_leave_a_silent_rank_behind, .ranks = 2),
      CASE(a_rank_that_wakes_after_its_exclusion_does_not_go_on, .ranks = 3),
      CASE(ranks_that_exclude_each_other_do_not_both_go_on, .ranks = 2, .up_to = 3),
      CASE(a_later_shrink_cannot_take_an_excluded_rank_back, .ranks = 3),
      CASE(a_shrink_that_fails_frees_those_that_acknowledged_it, .ranks = 3),
      CASE(a_minority_that_dies_undecided_blocks_no_later_shrink, .ranks = 4),
      CASE(halves_of_a_healthy_communicator_may_both_shrink, .ranks = 4),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
