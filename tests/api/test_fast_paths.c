/* The plan cache for repeated short collectives, and the try-now path for short messages. Both must
 * fall back to the general path whenever anything is unusual. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/random.h"
#include "support/tables.h"

#include "base/wait.h"

enum { REPEATS = 4 };

/* With more ranks than cores, the library would yield instead. */
static ecclComm_t join_with_spinning(void) {
  ecclComm_t comm = join();
  backoff_set_oversubscribed(false);
  return comm;
}

static void repeats_with_new_data_buffers_and_late_ranks(void) {
  static const size_t counts[] = {0, 1, 9, 40, 700};
  uint64_t random = rank_count;
  ecclComm_t comm = rank_count % 2 ? join() : join_with_spinning();
  for (enum kind kind = 0; kind < COLLECTIVE_COUNT; kind++) {
    for (size_t i = 0; i < LENGTH(counts); i++) {
      struct call call = call_draw(kind, &random);
      call.count = counts[i];
      for (int repeat = 0; repeat < REPEATS; repeat++) {
        /* The seed picks uneven counts too, and a plan is used again only for the same. */
        call.seed += repeat % 2;
        call.in_place = draw_below(&random, 2);
        if (draw_below(&random, 16 * (size_t)rank_count) == (size_t)my_rank)
          sleep_ms(1);
        call_run(call, comm);
      }
    }
  }
  leave(comm);
}

static void a_root_may_run_far_ahead(void) {
  ecclComm_t comm = join_with_spinning();
  for (int round = 0; round < 3000; round++) {
    int values[50] = {[49] = my_rank == 0 ? round : -1};
    if (my_rank == 1 && round % 500 == 0)
      sleep_ms(2);
    SUCCEEDS(ecclBroadcast(values, values, LENGTH(values), ecclInt32, 0, comm, NULL));
    CHECK_EQUAL(values[49], round);
  }
  leave(comm);
}

static ecclResult_t add(const int *input, int *output, size_t count, ecclComm_t comm) {
  return ecclAllReduce(input, output, count, ecclInt32, ecclSum, comm, NULL);
}

static void arguments_are_still_checked(void) {
  int values[8] = {1, 1, 1, 1};
  ecclComm_t comm = join_with_spinning();
  for (int repeat = 0; repeat < REPEATS; repeat++)
    SUCCEEDS(add(values, values + 4, 4, comm));
  RETURNS(ecclInvalidArgument, add(values, values + 2, 4, comm));
  RETURNS(ecclInvalidArgument, add(NULL, values, 4, comm));
  SUCCEEDS(add(values, values, 4, comm));
  CHECK_EQUAL(values[3], rank_count);
  leave(comm);
}

/* Each rank sends itself one element, and its peer the next `count`. */
static ecclResult_t exchange(const int *input, int *output, size_t count, size_t offset,
                             ecclComm_t comm) {
  size_t counts[2] = {count, count};
  size_t from[2] = {1, 1};
  size_t to[2] = {offset, offset};
  counts[my_rank] = 1;
  from[my_rank] = to[my_rank] = 0;
  return ecclAlltoAllv(input, counts, from, ecclInt32, output, counts, to, ecclInt32, comm, NULL);
}

static void uneven_blocks_are_still_checked(void) {
  const int input[4] = {1, 2, 3, 4};
  int output[12] = {0};
  ecclComm_t comm = join_with_spinning();
  for (size_t repeat = 0; repeat < 3 * (size_t)REPEATS; repeat++) {
    size_t count = repeat < REPEATS ? 2 : 3;
    size_t offset = repeat < 2 * (size_t)REPEATS ? 1 : 5;
    memset(output, 0, sizeof output);
    SUCCEEDS(exchange(input, output, count, offset, comm));
    CHECK(output[0] == 1 && output[offset] == 2 && output[offset + count - 1] == input[count]);
    CHECK_EQUAL(output[offset + count], 0);
  }
  RETURNS(ecclInvalidArgument, exchange(output + 6, output, 3, 5, comm));
  RETURNS(ecclInvalidArgument,
          ecclAlltoAllv(input, NULL, NULL, ecclInt32, output, NULL, NULL, ecclInt32, comm, NULL));
  job_barrier();
  RETURNS(ecclInvalidUsage, exchange(input, output, 3 - my_rank, 5, comm));
  leave_together(comm);
}

static void different_cached_calls_do_not_match(void) {
  int values[4] = {0};
  ecclComm_t comm = join_with_spinning();
  for (int repeat = 0; repeat < 2 * REPEATS; repeat++)
    SUCCEEDS(add(values, values, 3 + repeat % 2, comm));
  job_barrier();
  RETURNS(ecclInvalidUsage, add(values, values, 3 + my_rank, comm));
  CHECK_CONTAINS(ecclGetLastError(comm), "count=3");
  CHECK_CONTAINS(ecclGetLastError(comm), "count=4");
  leave_together(comm);
}

/* Every 50th round sends an extra message first and receives it last, so that it waits in the queue
 * of unexpected messages. */
static void messages_keep_their_order_and_credits(void) {
  static const size_t sizes[] = {1, 200, 5000, 40 * KIB};
  static char sent[40 * KIB];
  static char received[40 * KIB];
  ecclComm_t comm = join_with_spinning();
  int peer = 1 - my_rank;
  for (int round = 0; round < 1200; round++) {
    size_t bytes = sizes[round / 300];
    ecclStatus_t status = {0};
    memset(sent, round % 100 + my_rank, bytes);
    SUCCEEDS(ecclGroupStart());
    SUCCEEDS(ecclRecvTagged(received, sizeof received, ecclInt8, peer, 5, &status, comm, NULL));
    if (round % 50 == 0)
      SUCCEEDS(ecclSendTagged(&round, 1, ecclInt32, peer, 4, comm, NULL));
    SUCCEEDS(ecclSendTagged(sent, bytes, ecclInt8, peer, 5, comm, NULL));
    SUCCEEDS(ecclGroupEnd());
    CHECK(status.source == peer && status.tag == 5 && status.count == bytes);
    CHECK(all_bytes_are(received, bytes, round % 100 + peer));
    if (round % 50 == 0) {
      int first = -1;
      SUCCEEDS(ecclRecvTagged(&first, 1, ecclInt32, peer, ECCL_ANY_TAG, NULL, comm, NULL));
      CHECK_EQUAL(first, round);
    }
  }
  leave(comm);
}

static void a_message_that_is_too_long_is_still_refused(void) {
  int values[3] = {1, 2, 3};
  ecclComm_t comm = join_with_spinning();
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    SUCCEEDS(my_rank ? ecclRecv(values, 2, ecclInt32, 0, comm, NULL)
                     : ecclSend(values, 2, ecclInt32, 1, comm, NULL));
  }
  values[2] = my_rank;
  if (my_rank == 0)
    SUCCEEDS(ecclSend(values, 3, ecclInt32, 1, comm, NULL));
  job_barrier();
  if (my_rank == 1)
    RETURNS(ecclInvalidUsage, ecclRecv(values, 2, ecclInt32, 0, comm, NULL));
  CHECK_EQUAL(values[2], my_rank);
  leave_together(comm);
}

/* The message is there before its receive, so only the general path would queue anything. */
static void a_remote_peer_does_not_slow_local_messages(void) {
  set_variable("ECCL_HOSTID", my_rank == 2 ? "far" : "near");
  ecclComm_t comm = join_with_spinning();
  size_t queued = 0;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    if (my_rank == 0)
      send_message(SHORT_MESSAGE, repeat, 1, 0, comm);
    job_barrier();
    if (my_rank == 1)
      receive_message(SHORT_MESSAGE, repeat, 0, 0, comm);
    /* The first message opens the channel. */
    queued = repeat ? queued : table_queued_for_matching(comm);
    job_barrier();
  }
  CHECK_EQUAL(table_queued_for_matching(comm), queued);
  exercise(comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(repeats_with_new_data_buffers_and_late_ranks, .ranks = 2, .up_to = 5,
           .everywhere = true),
      CASE(a_root_may_run_far_ahead, .ranks = 2, .up_to = 3),
      CASE(messages_keep_their_order_and_credits, .ranks = 2),
      CASE(a_message_that_is_too_long_is_still_refused, .ranks = 2),
      CASE(a_remote_peer_does_not_slow_local_messages, .ranks = 3),
      CASE(arguments_are_still_checked, .ranks = 2),
      CASE(uneven_blocks_are_still_checked, .ranks = 2),
      CASE(different_cached_calls_do_not_match, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
