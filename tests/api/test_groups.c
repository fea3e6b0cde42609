/* Calls between ecclGroupStart and ecclGroupEnd. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/random.h"

static void verify_all(struct call *calls, int count) {
  for (int i = 0; i < count; i++)
    call_verify(&calls[i]);
}

static void work_starts_at_the_outermost_end(void) {
  ecclComm_t comm = join();
  int sums[] = {1, 2};
  /* If the inner ecclGroupEnd waited for rank 1, this would deadlock. */
  if (my_rank == 1)
    job_barrier();
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclAllReduce(&sums[0], &sums[0], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  if (my_rank == 0)
    job_barrier();
  CHECK_EQUAL(sums[0], 1);
  SUCCEEDS(ecclAllReduce(&sums[1], &sums[1], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  CHECK(sums[0] == 2 && sums[1] == 4);
  leave(comm);
}

static void ends_must_match_starts(void) {
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclGroupEnd());
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
}

/* Runs of similar calls can be fused. A change of type, operation or size must end the fused
 * call. */
static void run_many_all_reduces(ecclComm_t comm, ecclStream_t stream, uint64_t *random) {
  enum { CALLS = 300 };
  struct call *calls = allocate(CALLS * sizeof *calls);
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < CALLS; i++) {
    calls[i] = call_draw(ALL_REDUCE, random);
    if (i > 0 && (i < CALLS / 2 || draw_below(random, 8) != 0)) {
      calls[i].type = calls[i - 1].type;
      calls[i].op = calls[i - 1].op;
    }
    calls[i].count = i % 100 == 99 ? 40001 : draw_below(random, 120);
    call_start(&calls[i], comm, stream);
  }
  SUCCEEDS(ecclGroupEnd());
  if (stream)
    SUCCEEDS(ecclStreamSynchronize(stream));
  verify_all(calls, CALLS);
  free(calls);
}

/* The calls add up to several fused calls, and each rank switches streams at different calls. */
static void fusing_does_not_depend_on_streams(void) {
  enum { CALLS = 900 };
  uint64_t random = 1;
  ecclComm_t comm = join();
  ecclStream_t streams[] = {NULL, new_stream()};
  struct call *calls = allocate(CALLS * sizeof *calls);
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < CALLS; i++) {
    calls[i] = sum_of(draw_below(&random, 300));
    calls[i].in_place = i % 3 == 0;
    call_start(&calls[i], comm, streams[i / (1 + 70 * my_rank * my_rank) % 2]);
  }
  SUCCEEDS(ecclGroupEnd());
  SUCCEEDS(ecclStreamSynchronize(streams[1]));
  verify_all(calls, CALLS);
  free(calls);
  SUCCEEDS(ecclStreamDestroy(streams[1]));
  leave(comm);
}

static void a_bad_call_among_fusable_calls_is_rejected(void) {
  int values[8] = {1};
  ecclComm_t comm = join();
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 3; i++)
    SUCCEEDS(ecclAllReduce(values + i, values + i, 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidArgument,
          ecclAllReduce(values + 4, values + 5, 2, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidArgument, ecclAllReduce(NULL, values, 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidArgument, ecclGroupEnd());
  CHECK_EQUAL(values[0], 1);
  exercise(comm);
  leave(comm);
}

/* Only rank 0 gives the empty call no buffers, which must not change how it fuses. */
static void an_empty_call_without_buffers_is_fused_too(void) {
  int values[] = {1, 2};
  int *empty = my_rank == 0 ? NULL : values;
  ecclComm_t comm = join();
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclAllReduce(&values[0], &values[0], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclAllReduce(empty, empty, 0, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclAllReduce(&values[1], &values[1], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  CHECK(values[0] == 2 && values[1] == 4);
  leave(comm);
}

static void many_small_all_reduces(void) {
  uint64_t random = rank_count;
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  run_many_all_reduces(comm, NULL, &random);
  run_many_all_reduces(comm, stream, &random);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void grouped_sums_keep_their_own_scalars(void) {
  enum { CALLS = 4 };
  ecclComm_t comm = join();
  ecclRedOp_t ops[CALLS];
  float values[CALLS];
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < CALLS; i++) {
    /* The scalars are equal only on rank 0, so they must not decide how the calls are fused. */
    float scalar = (float)(1 + i * my_rank);
    values[i] = 10;
    SUCCEEDS(
        ecclRedOpCreatePreMulSum(&ops[i], &scalar, ecclFloat32, ecclScalarHostImmediate, comm));
    SUCCEEDS(ecclAllReduce(&values[i], &values[i], 1, ecclFloat32, ops[i], comm, NULL));
  }
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < CALLS; i++) {
    CHECK_EQUAL(values[i], 10 * (2 + i));
    SUCCEEDS(ecclRedOpDestroy(ops[i], comm));
  }
  leave(comm);
}

static void every_kind_on_two_communicators_and_three_streams(void) {
  uint64_t random = 1;
  ecclComm_t comms[2];
  for (int i = 0; i < 2; i++)
    comms[i] = join();
  ecclStream_t streams[] = {new_stream(), new_stream(), NULL};
  struct call calls[2 * KIND_COUNT];
  SUCCEEDS(ecclGroupStart());
  for (size_t i = 0; i < LENGTH(calls); i++) {
    calls[i] = call_draw(i % KIND_COUNT, &random);
    calls[i].count = i < KIND_COUNT ? 17 : 9001;
    call_start(&calls[i], comms[i % 2], streams[i % 3]);
  }
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
  verify_all(calls, LENGTH(calls));
  for (int i = 0; i < 2; i++) {
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    leave(comms[i]);
  }
}

static void exchange_with_all(bool receive_first, ecclComm_t comm, ecclStream_t stream) {
  int ranks = rank_count;
  int *outgoing[MAX_RANKS];
  int *incoming[MAX_RANKS];
  for (int peer = 0; peer < ranks; peer++) {
    outgoing[peer] = new_message(LONG_MESSAGE, my_rank * MAX_RANKS + peer);
    incoming[peer] = new_message(LONG_MESSAGE, -1);
  }
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2 * ranks; i++) {
    int peer = (my_rank + 1 + i) % ranks;
    if ((i < ranks) == receive_first)
      SUCCEEDS(ecclRecv(incoming[peer], LONG_MESSAGE, ecclInt32, peer, comm, stream));
    else
      SUCCEEDS(ecclSend(outgoing[peer], LONG_MESSAGE, ecclInt32, peer, comm, stream));
  }
  SUCCEEDS(ecclGroupEnd());
  if (stream)
    SUCCEEDS(ecclStreamSynchronize(stream));
  for (int peer = 0; peer < ranks; peer++) {
    free(outgoing[peer]);
    consume_message(incoming[peer], LONG_MESSAGE, peer * MAX_RANKS + my_rank);
  }
}

static void no_order_of_sends_and_receives_deadlocks(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  for (int i = 0; i < 4; i++)
    exchange_with_all(i % 2, comm, i / 2 ? stream : NULL);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void a_rejected_call_fails_its_whole_group(void) {
  ecclComm_t comm = join();
  int peer = 1 - my_rank;
  int before = 1;
  int after = 1;
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclAllReduce(&before, &before, 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclSend(&(int){-1}, 1, ecclInt32, peer, comm, NULL));
  RETURNS(ecclInvalidArgument, ecclSend(&before, 1, ecclInt32, rank_count, comm, NULL));
  ecclResult_t later = ecclAllReduce(&after, &after, 1, ecclInt32, ecclSum, comm, NULL);
  CHECK(later == ecclSuccess || later == ecclInvalidArgument);
  RETURNS(ecclInvalidArgument, ecclGroupEnd());
  CHECK(ecclGetLastError(NULL)[0]);

  /* This would be matched with the group's send, if that had started. */
  exercise(comm);
  CHECK(before == 1 && after == 1);
  leave(comm);
}

static void one_thread_makes_and_drives_several_ranks(void) {
  enum { LOCAL = 2 };
  int ranks = LOCAL * rank_count;
  ecclUniqueId id = shared_id();
  ecclComm_t comms[LOCAL];
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < LOCAL; i++)
    SUCCEEDS(ecclCommInitRank(&comms[i], ranks, id, i * rank_count + my_rank));
  SUCCEEDS(ecclGroupEnd());

  ecclComm_t reversed[LOCAL];
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < LOCAL; i++)
    SUCCEEDS(ecclCommSplit(comms[i], 0, -(i * rank_count + my_rank), &reversed[i], NULL));
  SUCCEEDS(ecclGroupEnd());

  for (int round = 0; round < 2 * KIND_COUNT; round++) {
    struct call calls[LOCAL];
    SUCCEEDS(ecclGroupStart());
    for (int i = 0; i < LOCAL; i++) {
      bool parent = round < KIND_COUNT;
      int rank = i * rank_count + my_rank;
      calls[i] = (struct call){.kind = round % KIND_COUNT, .type = ecclInt32, .root = 1};
      calls[i].count = round % 2 ? 30001 : 5;
      call_start(&calls[i], parent ? comms[i] : reversed[i], NULL);
      CHECK_EQUAL(calls[i].rank, parent ? rank : ranks - 1 - rank);
    }
    SUCCEEDS(ecclGroupEnd());
    verify_all(calls, LOCAL);
  }
  for (int i = 0; i < LOCAL; i++) {
    leave(reversed[i]);
    leave(comms[i]);
  }
}

static void grouped_initialisations_may_come_in_any_order(void) {
  ecclUniqueId ids[2];
  ecclComm_t comms[2];
  for (int i = 0; i < 2; i++)
    ids[i] = shared_id();
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclCommInitRank(&comms[my_rank], 2, ids[my_rank], my_rank));
  SUCCEEDS(ecclCommInitRank(&comms[1 - my_rank], 2, ids[1 - my_rank], my_rank));
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < 2; i++) {
    exercise(comms[i]);
    leave(comms[i]);
  }
}

/* First many short messages in one group, then groups with one long message among short
 * messages. */
static void many_messages_keep_their_order(void) {
  enum { MESSAGES = 24 };
  ecclComm_t comm = join();
  int peer = 1 - my_rank;
  for (int round = 0; round < 6; round++) {
    int count = round < 2 ? MESSAGES : 6;
    int *sent[MESSAGES];
    int *received[MESSAGES];
    size_t lengths[MESSAGES];
    SUCCEEDS(ecclGroupStart());
    for (int i = 0; i < count; i++) {
      lengths[i] = round >= 2 && i == round - my_rank ? LONG_MESSAGE : SHORT_MESSAGE;
      received[i] = new_message(LONG_MESSAGE, -1);
      sent[i] = new_message(lengths[i], i);
      SUCCEEDS(ecclRecvTagged(received[i], LONG_MESSAGE, ecclInt32, peer, 0, NULL, comm, NULL));
      SUCCEEDS(ecclSend(sent[i], lengths[i], ecclInt32, peer, comm, NULL));
    }
    SUCCEEDS(ecclGroupEnd());
    for (int i = 0; i < count; i++) {
      consume_message(received[i], round >= 2 && i == round - peer ? LONG_MESSAGE : SHORT_MESSAGE,
                      i);
      free(sent[i]);
    }
  }
  leave(comm);
}

static void a_group_cannot_both_create_and_communicate(void) {
  ecclComm_t comm = join();
  ecclComm_t copy;
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &copy, NULL));
  SUCCEEDS(ecclBarrier(comm, NULL));
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  CHECK_CONTAINS(ecclGetLastError(NULL), "both create communicators and move data");
  CHECK(!copy);
  exercise(comm);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(work_starts_at_the_outermost_end, .ranks = 2),
      CASE(ends_must_match_starts, .ranks = 1),
      CASE(fusing_does_not_depend_on_streams, .ranks = 4),
      CASE(a_bad_call_among_fusable_calls_is_rejected, .ranks = 2),
      CASE(an_empty_call_without_buffers_is_fused_too, .ranks = 2),
      CASE(many_small_all_reduces, .ranks = 1, .up_to = 5, .everywhere = true),
      CASE(grouped_sums_keep_their_own_scalars, .ranks = 2),
      CASE(every_kind_on_two_communicators_and_three_streams, .ranks = 3, .everywhere = true),
      CASE(no_order_of_sends_and_receives_deadlocks, .ranks = 3, .everywhere = true),
      CASE(a_rejected_call_fails_its_whole_group, .ranks = 2, .everywhere = true),
      CASE(one_thread_makes_and_drives_several_ranks, .ranks = 1, .up_to = 3, .everywhere = true),
      CASE(grouped_initialisations_may_come_in_any_order, .ranks = 2),
      CASE(many_messages_keep_their_order, .ranks = 2),
      CASE(a_group_cannot_both_create_and_communicate, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
