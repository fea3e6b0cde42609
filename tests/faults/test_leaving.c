/* A rank that has ended, or is being destroyed, fails only the calls that need more from it. */
#include "faults/victim.h"
#include "support/message.h"
#include "support/random.h"

#include <sys/wait.h>

enum { DONE, FAILED, POSTED };

static void await_remote_error(ecclComm_t comm) {
  EVENTUALLY(async_error(comm) == ecclRemoteError);
}

static void expect_error_naming(int rank, ecclResult_t result) {
  RETURNS(ecclRemoteError, result);
  check_names_rank(ecclGetLastError(NULL), rank);
}

static ecclResult_t receive_never_sent(int peer, ecclComm_t comm, ecclStream_t stream) {
  static int never_sent;
  return ecclRecvTagged(&never_sent, 1, ecclInt32, peer, 99, NULL, comm, stream);
}

static struct call rooted(enum kind kind, int root) {
  return (struct call){.kind = kind, .type = ecclInt32, .count = 5, .root = root};
}

/* ---- Data that has arrived ---- */

/* Rank 2 is so late that rank 1 has already failed in a later call. */
static void late_calls_complete_after_their_sender_is_killed(void) {
  ecclComm_t comm = join_with_algorithm("broadcast", "direct");
  ecclComm_t pair;
  SUCCEEDS(ecclCommPair(comm, my_rank ? 0 : 2, &pair));
  if (my_rank == 0) {
    call_run(rooted(BROADCAST, 0), comm);
    call_run(rooted(BROADCAST, 0), pair);
    send_message(SHORT_MESSAGE, 1, 2, 1, comm);
    send_message(SHORT_MESSAGE, 2, 2, 2, comm);
  }
  kill_ranks(RANK(0));
  if (my_rank == 2) {
    await_marks(FAILED, 1);
    await_remote_error(comm);
    await_remote_error(pair);
    call_run(rooted(BROADCAST, 0), pair);
    receive_message(SHORT_MESSAGE, 2, 0, 2, comm);
    receive_message(SHORT_MESSAGE, 1, ECCL_ANY_SOURCE, 1, comm);
  }
  call_run(rooted(BROADCAST, 0), comm);
  expect_error_naming(0, ecclBarrier(comm, NULL));
  mark(FAILED);
  job_barrier_without(RANK(0), DONE);
  leave(comm);
}

static void survivors_complete_a_call_after_a_rank_has_done_its_part(void) {
  ecclComm_t comm = join_with_algorithm("gather", "direct");
  if (my_rank == 2)
    call_run(rooted(GATHER, 0), comm);
  kill_ranks(RANK(2));
  /* Rank 0 waits for rank 1 meanwhile. */
  if (my_rank == 1) {
    await_remote_error(comm);
    sleep_ms(150);
  }
  call_run(rooted(GATHER, 0), comm);
  if (my_rank == 1)
    send_message(LONG_MESSAGE, 1, 0, 0, comm);
  else
    receive_message(LONG_MESSAGE, 1, 1, 0, comm);
  SUCCEEDS(ecclCommFinalize(comm));
  leave(comm);
}

/* ---- Calls that need a dead rank, but are waiting for a rank that is only late ---- */

static void expect_death_while_rank_1_is_late(ecclComm_t comm, struct call call) {
  kill_ranks(RANK(2));
  if (my_rank != 1) {
    call_prepare(&call, comm);
    expect_error_naming(2, call_issue(&call, NULL));
    check_within(1);
    call_release(&call);
  }
  job_barrier_without(RANK(2), DONE);
  leave(comm);
}

static void a_later_step_needs_the_dead_rank(void) {
  expect_death_while_rank_1_is_late(join_with_algorithm("gather", "direct"), rooted(GATHER, 0));
}

/* Rank 1 is the centre of the star, so only rank 1 exchanges data with the dead rank 2. */
static void the_late_rank_needs_the_dead_rank(void) {
  ecclComm_t comm = join_with_algorithm("all_reduce", "star");
  ecclComm_t reordered;
  SUCCEEDS(ecclCommSplit(comm, 0, my_rank != 1, &reordered, NULL));
  leave(comm);
  kill_ranks(RANK(2));
  int value = 0;
  if (my_rank == 0) {
    expect_error_naming(2, ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, reordered, NULL));
    check_within(1);
  }
  job_barrier_without(RANK(2), DONE);
  leave(reordered);
}

/* Rank 1 acts like a program that crashes when it gets the error. */
static void a_rank_that_dies_after_its_error_is_not_blamed(void) {
  ecclComm_t comm = join();
  share_pids();
  if (my_rank == 1) {
    expect_error_naming(0, receive_never_sent(0, comm, NULL));
    await_marks(FAILED, 1);
    die();
  } else if (my_rank == 2) {
    EVENTUALLY(async_error(comm) == ecclRemoteError);
    mark(FAILED);
    EVENTUALLY(failed_ranks(comm));
    expect_error_naming(0, receive_never_sent(1, comm, NULL));
  }
  leave(comm);
}

/* ---- Receives that are posted ahead ---- */

static void a_receive_that_nobody_waits_for_harms_no_other_call(void) {
  ecclComm_t comm = join();
  ecclStream_t streams[] = {new_stream(), new_stream()};
  share_pids();
  if (my_rank == 1) {
    SUCCEEDS(receive_never_sent(0, comm, streams[0]));
    SUCCEEDS(receive_never_sent(ECCL_ANY_SOURCE, comm, streams[1]));
    mark(POSTED);
    EVENTUALLY(async_error(comm) == ecclRemoteError);
    RETURNS(ecclInProgress, ecclStreamQuery(streams[1]));
  }
  await_marks(POSTED, 1);
  call_run(rooted(BROADCAST, 0), comm);
  if (my_rank == 1)
    expect_error_naming(0, ecclStreamQuery(streams[0]));
  call_run(rooted(BROADCAST, 0), comm);
  if (my_rank == 1)
    receive_message(SHORT_MESSAGE, 1, 0, 0, comm);
  else
    send_message(SHORT_MESSAGE, 1, 1, 0, comm);
  leave(comm);
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclStreamDestroy(streams[i]));
}

static void a_receive_from_any_source_outlives_a_death_until_it_is_waited_for(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int *message = new_message(SHORT_MESSAGE, 0);
  if (my_rank == 0)
    SUCCEEDS(
        ecclRecvTagged(message, SHORT_MESSAGE, ecclInt32, ECCL_ANY_SOURCE, 0, NULL, comm, stream));
  kill_ranks(RANK(2));
  if (my_rank == 0) {
    await_remote_error(comm);
    sleep_ms(50);
    RETURNS(ecclInProgress, ecclStreamQuery(stream));
    mark(POSTED);
    EVENTUALLY(ecclStreamQuery(stream) == ecclSuccess);
    consume_message(message, SHORT_MESSAGE, 1);
    start_clock();
    expect_error_naming(2, receive_never_sent(ECCL_ANY_SOURCE, comm, NULL));
    check_within(1);
  } else {
    await_marks(POSTED, 1);
    send_message(SHORT_MESSAGE, 1, 0, 0, comm);
    free(message);
  }
  job_barrier_without(RANK(2), DONE);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void a_rank_that_exits_with_a_failure_has_died(void) {
  static volatile ecclComm_t comm; /* where the leak check finds it */
  pid_t child = my_rank == 2 ? fork_dependent() : 0;
  if (child) {
    int status = 0;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(WEXITSTATUS(status), 7);
    return;
  }
  comm = join();
  if (my_rank == 2)
    exit(7);
  RETURNS(ecclRemoteError, receive_never_sent(ECCL_ANY_SOURCE, comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), ") died");
  CHECK_EQUAL(failed_ranks(comm), RANK(2));
  job_barrier_without(RANK(2), DONE);
  leave(comm);
}

/* Most other ranks have no connection to rank 0 when they leave. */
static void a_receive_from_any_source_fails_once_all_peers_have_left(void) {
  ecclComm_t comm = join();
  if (my_rank == 4) {
    await_marks(DONE, rank_count - 2);
    sleep_ms(400);
    send_message(SHORT_MESSAGE, 4, 0, 0, comm);
  } else if (my_rank == 0) {
    receive_message(SHORT_MESSAGE, 4, ECCL_ANY_SOURCE, 0, comm);
    RETURNS(ecclRemoteError, receive_never_sent(ECCL_ANY_SOURCE, comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(comm), "has left");
    CHECK_EQUAL(failed_ranks(comm), 0);
  }
  leave(comm);
  mark(DONE);
}

/* ---- Destroying ---- */

static void destroy_with_calls(ecclResult_t (*issue)(ecclComm_t comm, ecclStream_t stream)) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  SUCCEEDS(issue(comm, stream));
  job_barrier();
  start_clock();
  leave(comm);
  check_within(2);
  RETURNS(ecclRemoteError, ecclStreamSynchronize(stream));
  CHECK_CONTAINS(ecclGetLastError(NULL), "has left");
  SUCCEEDS(ecclStreamDestroy(stream));
}

static ecclResult_t send_never_received(int peer, ecclComm_t comm, ecclStream_t stream) {
  static int never_taken[LONG_MESSAGE];
  return ecclSendTagged(never_taken, LONG_MESSAGE, ecclInt32, peer, 98, comm, stream);
}

static ecclResult_t send_to_next(ecclComm_t comm, ecclStream_t stream) {
  return send_never_received((my_rank + 1) % rank_count, comm, stream);
}

static ecclResult_t receive_from_next(ecclComm_t comm, ecclStream_t stream) {
  return receive_never_sent((my_rank + 1) % rank_count, comm, stream);
}

static ecclResult_t receive_from_any(ecclComm_t comm, ecclStream_t stream) {
  return receive_never_sent(ECCL_ANY_SOURCE, comm, stream);
}

static ecclResult_t barrier_or_receive(ecclComm_t comm, ecclStream_t stream) {
  return my_rank ? receive_never_sent(0, comm, stream) : ecclBarrier(comm, stream);
}

static void unmatched_sends_end_at_once(void) {
  destroy_with_calls(send_to_next);
}

static void unmatched_receives_end_at_once(void) {
  destroy_with_calls(receive_from_next);
}

static void unmatched_receives_from_any_source_end_at_once(void) {
  destroy_with_calls(receive_from_any);
}

static void an_unmatched_collective_ends_at_once(void) {
  destroy_with_calls(barrier_or_receive);
}

static void calls_that_need_a_finalized_rank_fail(void) {
  enum { COMMS = 3 };
  ecclComm_t comms[COMMS] = {join(), join(), join()};
  for (int i = 0; my_rank == 1 && i < COMMS; i++)
    SUCCEEDS(ecclCommFinalize(comms[i]));
  share_pids();
  if (my_rank == 0) {
    expect_error_naming(1, send_never_received(1, comms[0], NULL));
    expect_error_naming(1, receive_never_sent(1, comms[1], NULL));
    expect_error_naming(1, ecclBarrier(comms[2], NULL));
    CHECK_CONTAINS(ecclGetLastError(NULL), "finalized");
  }
  for (int i = 0; i < COMMS; i++)
    leave_together(comms[i]);
}

/* Rank 0 also has a send to rank 1, which never receives it. */
static void a_send_whose_receive_comes_later_still_arrives(void) {
  ecclComm_t comm = join();
  ecclStream_t streams[] = {new_stream(), new_stream()};
  int *message = new_message(LONG_MESSAGE, 7);
  if (my_rank == 0) {
    SUCCEEDS(send_never_received(1, comm, streams[0]));
    SUCCEEDS(ecclSend(message, LONG_MESSAGE, ecclInt32, 2, comm, streams[1]));
  } else if (my_rank == 2) {
    await_marks(DONE, 1);
    sleep_ms(300);
    receive_message(LONG_MESSAGE, 7, 0, 0, comm);
  }
  leave(comm);
  mark(DONE);
  RETURNS(my_rank == 0 ? ecclRemoteError : ecclSuccess, ecclStreamSynchronize(streams[0]));
  SUCCEEDS(ecclStreamSynchronize(streams[1]));
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclStreamDestroy(streams[i]));
  free(message);
}

/* The send or the receive of one random message. */
struct posted_call {
  ecclStream_t stream;
  int *data;
  size_t count;
  bool is_matched;
};

static void post_at_random(int tag, uint64_t *random, ecclComm_t comm,
                           struct posted_call sides[2]) {
  int ranks[] = {(int)draw_below(random, rank_count), (int)draw_below(random, rank_count)};
  size_t count = draw_below(random, 2) ? SHORT_MESSAGE : LONG_MESSAGE / 8;
  uint64_t missing_side = draw_below(random, 6);
  bool uses_pairs = draw_below(random, 2);
  for (uint64_t side = 0; side < 2; side++) {
    struct posted_call *posted_call = &sides[side];
    *posted_call = (struct posted_call){.count = count, .is_matched = missing_side >= 2};
    if (ranks[side] != my_rank || side == missing_side)
      continue;
    int peer = ranks[!side];
    ecclComm_t handle = comm;
    if (uses_pairs) {
      SUCCEEDS(ecclCommPair(comm, peer, &handle));
      peer = peer > my_rank;
    }
    posted_call->stream = new_stream();
    posted_call->data = new_message(count, side ? 0 : tag);
    SUCCEEDS(side ? ecclRecvTagged(posted_call->data, count, ecclInt32, peer, tag, NULL, handle,
                                   posted_call->stream)
                  : ecclSendTagged(posted_call->data, count, ecclInt32, peer, tag, handle,
                                   posted_call->stream));
  }
}

static void matched_messages_arrive_among_unmatched_ones(void) {
  enum { ROUNDS = 2, MESSAGES = 24 };
  for (int round = 0; round < ROUNDS; round++) {
    describe("round %d", round);
    uint64_t random = mix(round, rank_count);
    struct posted_call posted_calls[MESSAGES][2];
    ecclComm_t comm = join();
    for (int tag = 0; tag < MESSAGES; tag++) {
      post_at_random(tag, &random, comm, posted_calls[tag]);
      if (draw_below(&random, 4 * (uint64_t)rank_count) == (uint64_t)my_rank)
        sleep_ms(10);
    }
    start_clock();
    leave(comm);
    check_within(2);
    for (int i = 0; i < 2 * MESSAGES; i++) {
      struct posted_call *posted_call = &posted_calls[i / 2][i % 2];
      if (!posted_call->stream)
        continue;
      ecclResult_t result = ecclStreamSynchronize(posted_call->stream);
      if (posted_call->is_matched || i % 2 || posted_call->count != SHORT_MESSAGE)
        RETURNS(posted_call->is_matched ? ecclSuccess : ecclRemoteError, result);
      consume_message(posted_call->data, posted_call->is_matched ? posted_call->count : 0, i / 2);
      SUCCEEDS(ecclStreamDestroy(posted_call->stream));
    }
  }
}

/* The send must not pass on what the failed receive has left in the buffer. */
static void a_send_queued_behind_a_failed_receive_fails_too(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int value = 0;
  kill_ranks(RANK(0));
  if (my_rank == 1) {
    SUCCEEDS(ecclRecv(&value, 1, ecclInt32, 0, comm, stream));
    await_remote_error(comm);
    SUCCEEDS(ecclSend(&value, 1, ecclInt32, 2, comm, stream));
    expect_error_naming(0, ecclStreamSynchronize(stream));
  } else {
    expect_error_naming(0, ecclRecv(&value, 1, ecclInt32, 1, comm, NULL));
  }
  job_barrier_without(RANK(0), DONE);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void a_query_fails_only_the_send_that_was_announced_to_a_dead_rank(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int *message = new_message(LONG_MESSAGE, 1);
  if (my_rank == 0) {
    SUCCEEDS(ecclSendTagged(message, LONG_MESSAGE, ecclInt32, 2, 1, comm, stream));
    send_message(SHORT_MESSAGE, 2, 2, 0, comm);
  }
  kill_ranks(RANK(2));
  if (my_rank == 0) {
    ecclResult_t result;
    EVENTUALLY((result = ecclStreamQuery(stream)) != ecclInProgress);
    RETURNS(ecclRemoteError, result);
    check_names_rank(ecclGetLastError(NULL), 2);
    send_message(LONG_MESSAGE, 3, 1, 0, comm);
  } else {
    receive_message(LONG_MESSAGE, 3, 0, 0, comm);
  }
  (void)ecclStreamDestroy(stream);
  free(message);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(late_calls_complete_after_their_sender_is_killed, .ranks = 3, .everywhere = true),
      CASE(survivors_complete_a_call_after_a_rank_has_done_its_part, .ranks = 3,
           .everywhere = true),
      CASE(a_later_step_needs_the_dead_rank, .ranks = 3),
      CASE(the_late_rank_needs_the_dead_rank, .ranks = 3),
      CASE(a_rank_that_dies_after_its_error_is_not_blamed, .ranks = 3),
      CASE(a_receive_that_nobody_waits_for_harms_no_other_call, .ranks = 2, .everywhere = true),
      CASE(a_receive_from_any_source_outlives_a_death_until_it_is_waited_for, .ranks = 3),
      CASE(a_rank_that_exits_with_a_failure_has_died, .ranks = 3),
      CASE(a_receive_from_any_source_fails_once_all_peers_have_left, .ranks = 7),
      CASE(unmatched_sends_end_at_once, .ranks = 1, .up_to = 3, .everywhere = true),
      CASE(unmatched_receives_end_at_once, .ranks = 1, .up_to = 2, .everywhere = true),
      CASE(unmatched_receives_from_any_source_end_at_once, .ranks = 1, .up_to = 3),
      CASE(an_unmatched_collective_ends_at_once, .ranks = 2),
      CASE(calls_that_need_a_finalized_rank_fail, .ranks = 2),
      CASE(a_send_whose_receive_comes_later_still_arrives, .ranks = 3, .everywhere = true),
      CASE(matched_messages_arrive_among_unmatched_ones, .ranks = 4, .everywhere = true),
      CASE(a_send_queued_behind_a_failed_receive_fails_too, .ranks = 3),
      CASE(a_query_fails_only_the_send_that_was_announced_to_a_dead_rank, .ranks = 3,
           .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
