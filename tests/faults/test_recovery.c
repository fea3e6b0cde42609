/* Shrinking and growing, including further faults during either. */
#include "faults/victim.h"
#include "support/message.h"

enum { DONE, TRIED };

static ecclResult_t shrink(ecclComm_t comm, unsigned excluded, ecclComm_t *smaller,
                           const ecclConfig_t *config) {
  return shrink_without(excluded, comm, smaller, config, ECCL_SHRINK_ABORT);
}

static void check_rank_and_size(ecclComm_t comm, int rank, int ranks) {
  int number = -1;
  SUCCEEDS(ecclCommUserRank(comm, &number));
  CHECK_EQUAL(number, rank);
  SUCCEEDS(ecclCommCount(comm, &number));
  CHECK_EQUAL(number, ranks);
  exercise(comm);
}

/* The parent is destroyed first, since the new communicator must not depend on it. */
static void shrink_and_check(unsigned excluded, ecclComm_t comm) {
  ecclComm_t smaller;
  SUCCEEDS(shrink(comm, excluded, &smaller, NULL));
  leave(comm);
  check_rank_and_size(smaller, __builtin_popcount(~excluded & (RANK(my_rank) - 1)),
                      rank_count - __builtin_popcount(excluded));
  leave(smaller);
}

static void lose_and_shrink(unsigned victims) {
  ecclComm_t comm = join();
  exercise(comm);
  kill_ranks(victims);
  RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
  EVENTUALLY(failed_ranks(comm) == victims);
  shrink_and_check(victims, comm);
}

static void rank_0_is_the_one_that_died(void) {
  lose_and_shrink(RANK(0));
}

static void several_have_died(void) {
  lose_and_shrink(RANK(1) | RANK(2) | RANK(5));
}

static void one_survivor_is_enough(void) {
  lose_and_shrink(RANK(0) | RANK(2));
}

static void a_stopped_rank_can_be_left_behind(void) {
  ecclComm_t comm = join();
  exercise(comm);
  stop_rank(1);
  if (my_rank == 1) {
    RETURNS(ecclRemoteError, ecclBarrier(comm, NULL));
    leave(comm);
    return;
  }
  ecclComm_t smaller;
  SUCCEEDS(ecclCommRevoke(comm, 0));
  SUCCEEDS(shrink(comm, RANK(1), &smaller, NULL));
  resume_when_done(1, DONE);
  exercise(smaller);
  leave(smaller);
  leave(comm);
}

static void a_healthy_communicator_shrinks_again_and_again(void) {
  ecclComm_t comm = join();
  for (int turn = 0; turn < 3 * rank_count; turn++) {
    int excluded = turn / 2 % rank_count;
    ecclComm_t smaller;
    if (my_rank == excluded)
      continue;
    SUCCEEDS(ecclCommShrink(comm, &excluded, 1, &smaller, NULL, ECCL_SHRINK_DEFAULT));
    call_run(sum_of(3), smaller);
    leave(smaller);
  }
  exercise(comm);
  leave(comm);
}

static void pairs_work_through_a_shrink(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  ecclComm_t smaller;
  ecclStream_t stream = new_stream();
  int *message = new_message(LONG_MESSAGE, 5);
  SUCCEEDS(ecclCommPair(comm, my_rank == 0, &pair));
  if (my_rank == 0)
    SUCCEEDS(ecclSend(message, LONG_MESSAGE, ecclInt32, 1, pair, stream));
  kill_ranks(RANK(2));
  SUCCEEDS(shrink(comm, RANK(2), &smaller, NULL));
  CHECK(ecclBarrier(comm, NULL) != ecclSuccess);
  if (my_rank == 1)
    receive_message(LONG_MESSAGE, 5, 0, 0, pair);
  SUCCEEDS(ecclStreamSynchronize(stream));
  exercise(pair);
  exercise(smaller);
  SUCCEEDS(ecclStreamDestroy(stream));
  free(message);
  leave(smaller);
  leave(comm);
}

/* ---- Shrinks that fail, and are tried again ---- */

/* The last rank calls only after the second death, so the shrink cannot finish before that
 * death. */
static void lose_a_second_rank(int second, bool is_inside) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = my_rank == second ? die_after_idle_calls : NULL;
  config.idleArg = &(int){1};
  kill_ranks(RANK(1));
  /* Otherwise the news of the second death could overtake that of the first. */
  EVENTUALLY(failed_ranks(comm) & RANK(1));
  if (my_rank == second && !is_inside) {
    sleep_ms(30);
    die();
  }
  if (my_rank == rank_count - 1)
    EVENTUALLY(failed_ranks(comm) & RANK(second));
  RETURNS(ecclRemoteError, shrink(comm, RANK(1), &smaller, &config));
  check_within(2);
  check_names_rank(ecclGetLastError(NULL), second);
  CHECK_EQUAL(failed_ranks(comm), RANK(1) | RANK(second));
  shrink_and_check(failed_ranks(comm), comm);
}

static void the_root_dies_in_the_shrink(void) {
  lose_a_second_rank(0, true);
}

static void a_second_rank_dies_in_the_shrink(void) {
  lose_a_second_rank(3, true);
}

static void a_second_rank_dies_before_the_shrink(void) {
  lose_a_second_rank(3, false);
}

static void different_lists_are_an_error(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  kill_ranks(RANK(4));
  RETURNS(ecclInvalidUsage, shrink(comm, RANK(4) | (my_rank == 2 ? RANK(1) : 0), &smaller, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "exclude different ranks");
  job_barrier_without(RANK(4), TRIED);
  shrink_and_check(RANK(4), comm);
}

static void a_rank_that_does_not_shrink_is_named(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = SANITIZED ? 700 : 300;
  kill_ranks(RANK(0));
  if (my_rank != 3) {
    RETURNS(ecclTimeout, shrink(comm, RANK(0), &smaller, &config));
    check_names_rank(ecclGetLastError(NULL), 3);
  }
  job_barrier_without(RANK(0), DONE);
  leave(comm);
}

static int cancel(void *unused) {
  (void)unused;
  return 1;
}

static void ranks_need_not_have_tried_equally_often(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = cancel;
  kill_ranks(RANK(0));
  for (int i = 0; my_rank == 4 && i < 3; i++) {
    RETURNS(ecclInvalidUsage, shrink(comm, RANK(0), &smaller, &config));
    CHECK_CONTAINS(ecclGetLastError(NULL), "rank 4 was cancelled");
  }
  job_barrier_without(RANK(0), TRIED);
  /* The other ranks may still receive the failure of rank 4's last attempt, and then have to
   * retry. */
  for (int tries = 0; shrink(comm, RANK(0), &smaller, NULL) != ecclSuccess; tries++) {
    CHECK_CONTAINS(ecclGetLastError(NULL), "rank 4 was cancelled");
    CHECK(tries < 3);
  }
  check_rank_and_size(smaller, my_rank - 1, rank_count - 1);
  leave(smaller);
  leave(comm);
}

/* ---- Growing ---- */

/* The first `members` ranks create a communicator, and the other ranks get NULL. */
static ecclComm_t join_first(int members) {
  ecclUniqueId id = shared_id();
  ecclComm_t comm = NULL;
  if (my_rank < members)
    SUCCEEDS(ecclCommInitRank(&comm, members, id, my_rank));
  return comm;
}

static ecclUniqueId id_to_grow(ecclComm_t comm) {
  ecclUniqueId id = {0};
  if (my_rank == 0)
    SUCCEEDS(ecclCommGetUniqueId(comm, &id));
  job_broadcast(&id, sizeof id);
  return id;
}

static ecclResult_t grow(ecclComm_t comm, const ecclUniqueId *id, ecclComm_t *larger) {
  return ecclCommGrow(comm, rank_count, comm && my_rank ? NULL : id, comm ? -1 : my_rank, larger,
                      NULL);
}

static void new_ranks_join(void) {
  ecclComm_t comm = join_first(3);
  ecclUniqueId id = id_to_grow(comm);
  ecclComm_t larger;
  SUCCEEDS(grow(comm, &id, &larger));
  check_rank_and_size(larger, my_rank, rank_count);
  if (comm)
    check_rank_and_size(comm, my_rank, 3);
  leave(comm);
  exercise(larger);
  leave(larger);
}

static void a_member_dies_before_the_grow(void) {
  ecclComm_t comm = join_first(3);
  ecclUniqueId id = id_to_grow(comm);
  ecclComm_t larger;
  kill_ranks(RANK(1));
  RETURNS(ecclRemoteError, grow(comm, &id, &larger));
  CHECK_CONTAINS(ecclGetLastError(NULL), "rank 1 (pid");
  job_barrier_without(RANK(1), DONE);
  leave(comm);
}

/* Rank 1 dies after it has contributed to the members' first step, so rank 0 goes on to the
 * bootstrap without it. */
static void a_member_dies_on_its_way_to_the_root(void) {
  int calls_left = 0;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = die_after_idle_calls;
  config.idleArg = &calls_left;
  ecclComm_t comm = join_with(&config);
  ecclUniqueId id = id_to_grow(comm);
  ecclComm_t larger;
  exercise(comm);
  share_pids();
  calls_left = my_rank == 1 ? 30 : 0;
  EVENTUALLY(my_rank == 1 || failed_ranks(comm));
  RETURNS(ecclRemoteError, grow(comm, &id, &larger));
  check_names_rank(ecclGetLastError(NULL), 1);
  leave(comm);
}

static void a_new_rank_with_a_bad_config_tells_the_members(void) {
  ecclComm_t comm = join_first(2);
  ecclUniqueId id = id_to_grow(comm);
  ecclComm_t larger;
  if (comm)
    RETURNS(ecclRemoteError, grow(comm, &id, &larger));
  else
    RETURNS(ecclInvalidArgument,
            ecclCommGrow(NULL, rank_count, &id, my_rank, &larger, &(ecclConfig_t){0}));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_CONFIG_INITIALIZER");
  leave_together(comm);
}

static void a_rejected_group_tells_those_that_wait_for_it(void) {
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclCommInitRank(&comm, rank_count, id, my_rank));
  if (my_rank == 1)
    RETURNS(ecclInvalidArgument, ecclBarrier(NULL, NULL));
  RETURNS(my_rank == 1 ? ecclInvalidArgument : ecclRemoteError, ecclGroupEnd());
  CHECK_CONTAINS(ecclGetLastError(NULL), "comm is NULL");
}

static void a_communicator_that_all_have_revoked_can_be_split(void) {
  ecclComm_t comm = join();
  ecclComm_t half;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.deterministic = my_rank % 2;
  SUCCEEDS(ecclCommRevoke(comm, 0));
  SUCCEEDS(ecclCommSplit(comm, my_rank % 2, 0, &half, &config));
  leave(comm);
  check_rank_and_size(half, my_rank / 2, rank_count / 2);
  leave(half);
}

static void a_grow_needs_one_id(void) {
  ecclComm_t comm = join();
  ecclComm_t larger;
  RETURNS(ecclInvalidUsage, ecclCommGrow(comm, 3, NULL, -1, &larger, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "no rank passes an id");
  ecclUniqueId id;
  SUCCEEDS(ecclCommGetUniqueId(comm, &id));
  RETURNS(ecclInvalidUsage, ecclCommGrow(comm, 3, &id, -1, &larger, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "rank 0 and rank 1 pass different ids");
  exercise(comm);
  leave(comm);
}

static void reject(ecclResult_t result, const char *words) {
  RETURNS(ecclInvalidArgument, result);
  CHECK_CONTAINS(ecclGetLastError(NULL), words);
}

static void bad_arguments_are_named(void) {
  ecclComm_t comm = join();
  ecclComm_t made;
  ecclComm_t pair;
  int count;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  reject(ecclCommShrink(comm, &my_rank, 1, &made, NULL, 0), "excludes itself");
  reject(ecclCommShrink(comm, &rank_count, 1, &made, NULL, 0), "rank 2 is not one of");
  reject(ecclCommShrink(comm, NULL, 1, &made, NULL, 0), "excluded");
  reject(ecclCommShrink(comm, NULL, 0, &made, NULL, 4), "flags");
  reject(ecclCommShrink(comm, NULL, 0, NULL, NULL, 0), "newcomm");
  reject(ecclCommShrink(pair, NULL, 0, &made, NULL, 0), "pair");
  reject(ecclCommGrow(comm, 1, NULL, -1, &made, NULL), "already has 2");
  reject(ecclCommGrow(comm, 3, NULL, 2, &made, NULL), "keeps its rank");
  reject(ecclCommGrow(NULL, 3, NULL, 2, &made, NULL), "id is NULL");
  reject(ecclCommGrow(NULL, 3, &(ecclUniqueId){{1}}, 2, &made, NULL), "the id did not come");
  reject(ecclCommGetFailedRanks(comm, NULL, 1, &count), "ranks");
  reject(ecclCommGetFailedRanks(comm, &count, -1, &count), "capacity");
  exercise(comm);
  leave(comm);
}

/* An idle function runs only once its shrink is under way. */
static int shrink_again(void *comm) {
  if (marks(DONE))
    return 0;
  ecclComm_t smaller;
  RETURNS(ecclInvalidUsage, shrink_without(0, comm, &smaller, NULL, ECCL_SHRINK_DEFAULT));
  CHECK_CONTAINS(ecclGetLastError(NULL), "another thread is shrinking");
  mark(DONE);
  return 0;
}

static void only_one_shrink_runs_at_a_time(void) {
  ecclComm_t comm = join();
  ecclComm_t smaller;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = shrink_again;
  config.idleArg = comm;
  if (my_rank == 1)
    await_marks(DONE, 1);
  SUCCEEDS(shrink_without(0, comm, &smaller, &config, ECCL_SHRINK_DEFAULT));
  exercise(smaller);
  leave(smaller);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(rank_0_is_the_one_that_died, .ranks = 5, .everywhere = true),
      CASE(several_have_died, .ranks = 8, .everywhere = true),
      CASE(one_survivor_is_enough, .ranks = 3),
      CASE(a_stopped_rank_can_be_left_behind, .ranks = 4, .everywhere = true),
      CASE(a_healthy_communicator_shrinks_again_and_again, .ranks = 4, .everywhere = true),
      CASE(pairs_work_through_a_shrink, .ranks = 3, .everywhere = true),
      CASE(the_root_dies_in_the_shrink, .ranks = 6, .everywhere = true),
      CASE(a_second_rank_dies_in_the_shrink, .ranks = 6, .everywhere = true),
      CASE(a_second_rank_dies_before_the_shrink, .ranks = 6, .everywhere = true),
      CASE(different_lists_are_an_error, .ranks = 5),
      CASE(a_rank_that_does_not_shrink_is_named, .ranks = 6),
      CASE(ranks_need_not_have_tried_equally_often, .ranks = 5),
      CASE(new_ranks_join, .ranks = 5, .everywhere = true),
      CASE(a_member_dies_before_the_grow, .ranks = 4, .everywhere = true),
      CASE(a_member_dies_on_its_way_to_the_root, .ranks = 2),
      CASE(a_new_rank_with_a_bad_config_tells_the_members, .ranks = 3),
      CASE(a_rejected_group_tells_those_that_wait_for_it, .ranks = 2),
      CASE(a_communicator_that_all_have_revoked_can_be_split, .ranks = 4),
      CASE(a_grow_needs_one_id, .ranks = 2),
      CASE(bad_arguments_are_named, .ranks = 2),
      CASE(only_one_shrink_runs_at_a_time, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
