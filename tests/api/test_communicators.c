/* Making, splitting, pairing and ending communicators. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <sys/wait.h>
#include <unistd.h>

static void check_rank_and_size(ecclComm_t comm, int expected_rank, int expected_ranks) {
  int rank;
  int ranks;
  SUCCEEDS(ecclCommUserRank(comm, &rank));
  SUCCEEDS(ecclCommCount(comm, &ranks));
  CHECK_EQUAL(rank, expected_rank);
  CHECK_EQUAL(ranks, expected_ranks);
}

static void the_creator_of_the_id_may_take_any_rank(void) {
  int rank = rank_count - 1 - my_rank;
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRankConfig(&comm, rank_count, shared_id(), rank, NULL));
  check_rank_and_size(comm, rank, rank_count);
  exercise(comm);
  SUCCEEDS(async_error(comm));
  leave(comm);
}

static void use_id(ecclUniqueId id, int rank, int ranks) {
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitRank(&comm, ranks, id, rank));
  exercise(comm);
  leave(comm);
}

static void fork_after_making_id(int ranks_in_creator) {
  enum { ALL_FORKED, RANKS = 3 };
  ecclUniqueId id = shared_id();
  for (int rank = ranks_in_creator; rank < RANKS; rank++) {
    if (fork_dependent() == 0) {
      /* The parent's library thread must stay asleep until all forks are done; see
       * fork_dependent. */
      await_marks(ALL_FORKED, SANITIZED);
      use_id(id, rank, RANKS);
      /* Skip the leak check, which would report the memory of the parent's threads. */
      _exit(EXIT_SUCCESS);
    }
  }
  mark(ALL_FORKED);
  if (ranks_in_creator == 1)
    use_id(id, 0, RANKS);
  for (int rank = ranks_in_creator; rank < RANKS; rank++) {
    int status;
    CHECK(wait(&status) > 0);
    CHECK_EQUAL(status, 0);
  }
}

static void a_launcher_makes_the_id_and_forks(void) {
  fork_after_making_id(0);
}

static void a_rank_makes_the_id_and_forks(void) {
  fork_after_making_id(1);
}

static void split_orders_by_key_then_by_rank(void) {
  enum { NONE = ECCL_SPLIT_NOCOLOR };
  static const struct {
    int color, key, rank, ranks;
  } places[] = {{5, 9, 2, 3},       {INT_MAX, 0, 0, 2}, {5, -4, 0, 3}, {NONE, 0, 0, 0},
                {INT_MAX, 0, 1, 2}, {0, 1, 0, 1},       {5, -4, 1, 3}};
  ecclComm_t comm = join();
  ecclComm_t child = comm;
  SUCCEEDS(ecclCommSplit(comm, places[my_rank].color, places[my_rank].key, &child, NULL));
  if (places[my_rank].color == NONE) {
    CHECK(child == NULL);
  } else {
    check_rank_and_size(child, places[my_rank].rank, places[my_rank].ranks);
    exercise(child);
    leave(child);
  }
  exercise(comm);
  leave(comm);
}

static void a_split_outlives_its_parent(void) {
  ecclComm_t comm = join();
  for (int ranks = rank_count; ranks > 1; ranks /= 2) {
    ecclComm_t half;
    SUCCEEDS(ecclCommSplit(comm, my_rank % ranks / (ranks / 2), 0, &half, NULL));
    leave(comm);
    comm = half;
    check_rank_and_size(comm, my_rank % (ranks / 2), ranks / 2);
    exercise(comm);
  }
  leave(comm);
}

static void a_split_inherits_what_its_config_leaves_unset(void) {
  struct call call = {.kind = ALL_REDUCE, .type = ecclFloat32, .count = 300001, .inexact = true};
  char name[] = "gradients";
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.deterministic = 1;
  config.commName = name;
  set_variable("ECCL_DETERMINISTIC", "0");
  set_variable("ECCL_ALGO", "ring");
  ecclComm_t comm = join_with(&config);
  explicit_bzero(name, sizeof name);
  call_run(call, comm);

  config = (ecclConfig_t)ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = 0;
  const ecclConfig_t *configs[] = {NULL, &config};
  for (int i = 0; i < 2; i++) {
    ecclComm_t child;
    SUCCEEDS(ecclCommSplit(comm, 0, 0, &child, configs[i]));
    call_run(call, child);
    leave(child);
  }

  job_barrier();
  SUCCEEDS(ecclCommRevoke(comm, 0));
  CHECK(ecclBarrier(comm, NULL) != ecclSuccess);
  CHECK_CONTAINS(ecclGetLastError(comm), "gradients");
  leave(comm);
}

static void pairs_are_local_cached_and_owned_by_the_parent(void) {
  ecclComm_t comm = join();
  ecclComm_t pairs[MAX_RANKS];
  int ranks = rank_count;
  /* One rank at a time, so that no peer is in the library to answer. */
  await_marks(0, my_rank);
  for (int peer = 0; peer < ranks; peer++)
    SUCCEEDS(ecclCommPair(comm, peer, &pairs[peer]));
  mark(0);

  for (int peer = 0; peer < ranks; peer++) {
    check_rank_and_size(pairs[peer], my_rank > peer, peer == my_rank ? 1 : 2);
    exercise(pairs[peer]);
    leave(pairs[peer]);
    ecclComm_t again;
    SUCCEEDS(ecclCommPair(comm, peer, &again));
    CHECK(again == pairs[peer]);
    exercise(again);
  }
  exercise(comm);
  leave(comm);
}

/* Rank 1 is late, so rank 0's call is still under way when `end` begins. */
static ecclComm_t end_during_call(ecclResult_t (*end)(ecclComm_t)) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  if (my_rank == 1) {
    job_barrier();
    sleep_ms(20);
  }
  call_start(&call, comm, stream);
  if (my_rank == 0)
    job_barrier();
  SUCCEEDS(end(comm));
  call_verify(&call);
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  return comm;
}

static void destroy_waits_for_issued_calls(void) {
  end_during_call(ecclCommDestroy);
}

static void finalize_waits_and_accepts_no_more(void) {
  ecclComm_t comm = end_during_call(ecclCommFinalize);
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
  RETURNS(ecclInvalidUsage, ecclSend(NULL, 0, ecclInt32, 1 - my_rank, comm, NULL));
  check_rank_and_size(comm, my_rank, rank_count);
  leave(comm);
}

static void revoke_fails_pending_and_later_calls_on_all_ranks(void) {
  ecclComm_t comm = join();
  ecclComm_t other = join();
  ecclStream_t stream = new_stream();
  ecclResult_t expected = my_rank == 1 ? ecclInvalidUsage : ecclRemoteError;
  int never_sent;
  SUCCEEDS(ecclRecv(&never_sent, 1, ecclInt32, (my_rank + 1) % rank_count, comm, stream));
  job_barrier();
  if (my_rank == 1)
    SUCCEEDS(ecclCommRevoke(comm, 0));
  RETURNS(expected, ecclStreamSynchronize(stream));
  RETURNS(expected, async_error(comm));
  RETURNS(expected, ecclBarrier(comm, NULL));
  RETURNS(expected, ecclBarrier(comm, stream));
  CHECK(ecclGetLastError(comm)[0]);
  check_rank_and_size(comm, my_rank, rank_count);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
  exercise(other);
  leave(other);
}

static void revoking_the_parent_ends_its_pairs(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  exercise(pair);
  job_barrier();
  if (my_rank == 0)
    SUCCEEDS(ecclCommRevoke(comm, 0));
  RETURNS(my_rank == 0 ? ecclInvalidUsage : ecclRemoteError, ecclBarrier(pair, NULL));
  leave_together(comm);
}

static void abort_fails_queued_calls(void) {
  ecclComm_t comm = join();
  if (my_rank == 0) {
    ecclStream_t stream = new_stream();
    struct call calls[] = {sum_of(LONG_MESSAGE), sum_of(1)};
    for (size_t i = 0; i < LENGTH(calls); i++)
      call_start(&calls[i], comm, stream);
    job_barrier();
    SUCCEEDS(ecclCommAbort(comm));
    RETURNS(ecclInvalidUsage, ecclStreamSynchronize(stream));
    for (size_t i = 0; i < LENGTH(calls); i++)
      call_release(&calls[i]);
    SUCCEEDS(ecclStreamDestroy(stream));
  } else {
    int never_sent;
    job_barrier();
    RETURNS(ecclRemoteError, ecclRecv(&never_sent, 1, ecclInt32, 0, comm, NULL));
    SUCCEEDS(ecclCommAbort(comm));
  }
}

static void finalizing_a_pair_waits_and_leaves_it_usable(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  struct call call = sum_of(LONG_MESSAGE);
  call_start(&call, pair, stream);
  SUCCEEDS(ecclCommFinalize(pair));
  call_verify(&call);
  call_run(sum_of(5), pair);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void aborting_a_pair_spares_the_parent(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  if (my_rank == 0)
    SUCCEEDS(ecclCommAbort(pair));
  RETURNS(my_rank == 0 ? ecclInvalidUsage : ecclRemoteError, ecclBarrier(pair, NULL));
  CHECK_CONTAINS(ecclGetLastError(pair), "aborted the pair");
  exercise(comm);
  leave(comm);
}

/* Rank 0 announces a long send on a pair, and then aborts the pair. The receive on the parent must
 * get the next message with that tag. */
static void withdraw_a_send(bool after_it_was_read) {
  enum { TAG, OTHER_TAG };
  ecclComm_t comm = join();
  /* Its revocation follows the withdrawal on the same connection. */
  ecclComm_t fence = join();
  if (my_rank == 0) {
    ecclComm_t pair;
    ecclStream_t stream = new_stream();
    int *message = new_message(LONG_MESSAGE, 1);
    SUCCEEDS(ecclCommPair(comm, 1, &pair));
    SUCCEEDS(ecclSendTagged(message, LONG_MESSAGE, ecclInt32, 1, TAG, pair, stream));
    send_message(SHORT_MESSAGE, 2, 1, OTHER_TAG, comm);
    job_barrier();
    SUCCEEDS(ecclCommAbort(pair));
    RETURNS(ecclInvalidUsage, ecclStreamSynchronize(stream));
    SUCCEEDS(ecclCommRevoke(fence, 0));
    send_message(LONG_MESSAGE, 3, 1, TAG, comm);
    SUCCEEDS(ecclStreamDestroy(stream));
    free(message);
  } else {
    if (after_it_was_read)
      receive_message(SHORT_MESSAGE, 2, 0, OTHER_TAG, comm);
    job_barrier();
    EVENTUALLY(async_error(fence) != ecclSuccess);
    receive_message(LONG_MESSAGE, 3, 0, TAG, comm);
  }
  leave_together(fence);
  leave(comm);
}

static void a_send_on_an_aborted_pair_matches_no_receive(void) {
  withdraw_a_send(true);
  withdraw_a_send(false);
}

static void a_split_that_fails_on_one_rank_fails_the_parent(void) {
  ecclComm_t comm = join();
  ecclComm_t copy;
  set_variable("ECCL_TUNING_FILE", my_rank == 1 ? "/dev/null/tuning" : NULL);
  ecclResult_t result = ecclCommSplit(comm, 0, 0, &copy, NULL);
  /* ecclInvalidArgument would say that the parent is still usable. */
  CHECK(result != ecclSuccess && result != ecclInvalidArgument && !copy);
  CHECK_CONTAINS(ecclGetLastError(comm), "rank 1 could not split");
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(the_creator_of_the_id_may_take_any_rank, .ranks = 1, .up_to = 3, .everywhere = true),
      /* ThreadSanitizer cannot follow the child of a process that has threads. */
      CASE(a_launcher_makes_the_id_and_forks, .ranks = 1, .skip = THREAD_SANITIZED),
      CASE(a_rank_makes_the_id_and_forks, .ranks = 1, .skip = THREAD_SANITIZED),
      CASE(split_orders_by_key_then_by_rank, .ranks = 7, .everywhere = true),
      CASE(a_split_outlives_its_parent, .ranks = 8, .everywhere = true),
      CASE(a_split_inherits_what_its_config_leaves_unset, .ranks = 4, .everywhere = true),
      CASE(pairs_are_local_cached_and_owned_by_the_parent, .ranks = 4, .everywhere = true),
      CASE(destroy_waits_for_issued_calls, .ranks = 2, .everywhere = true),
      CASE(finalize_waits_and_accepts_no_more, .ranks = 2, .everywhere = true),
      CASE(revoke_fails_pending_and_later_calls_on_all_ranks, .ranks = 4, .everywhere = true),
      CASE(revoking_the_parent_ends_its_pairs, .ranks = 2, .everywhere = true),
      CASE(abort_fails_queued_calls, .ranks = 2, .everywhere = true),
      CASE(finalizing_a_pair_waits_and_leaves_it_usable, .ranks = 2),
      CASE(aborting_a_pair_spares_the_parent, .ranks = 2, .everywhere = true),
      CASE(a_send_on_an_aborted_pair_matches_no_receive, .ranks = 2, .everywhere = true),
      CASE(a_split_that_fails_on_one_rank_fails_the_parent, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
