/* Ranks that disagree get ecclInvalidUsage, not a hang or a wrong result. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

/* A rank that only sends may finish its call, and get the error from its next call. */
static void expect_mismatch(ecclResult_t result, ecclComm_t comm) {
  RETURNS(ecclInvalidUsage, result == ecclSuccess ? ecclBarrier(comm, NULL) : result);
  RETURNS(ecclInvalidUsage, async_error(comm));
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
}

/* The guard bytes around a result all have one value. */
static void check_guards(const struct call *call) {
  const struct side *recv = &call->recv;
  const char *end = recv->data + recv->blocks * call->count * element_size(call->type);
  unsigned char guard = *recv->memory;
  CHECK(all_bytes_are(recv->memory, recv->data - recv->memory, guard));
  CHECK(all_bytes_are(end, recv->memory + recv->memory_bytes - end, guard));
}

/* The last rank makes the `odd` call. Every rank needs that rank's data, so no rank can succeed. */
static void disagree(struct call usual, struct call odd, const char *usual_word,
                     const char *odd_word) {
  ecclComm_t comm = join();
  struct call call = my_rank == rank_count - 1 ? odd : usual;
  exercise(comm);
  job_barrier();
  call_prepare(&call, comm);
  RETURNS(ecclInvalidUsage, call_issue(&call, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), usual_word);
  CHECK_CONTAINS(ecclGetLastError(comm), odd_word);
  expect_mismatch(ecclInvalidUsage, comm);
  check_guards(&call);
  call_release(&call);
  leave_together(comm);
}

static void counts_differ(void) {
  disagree(sum_of(137), sum_of(139), "137", "139");
  disagree(sum_of(409600), sum_of(409598), "409600", "409598");
  disagree(sum_of(0), sum_of(1), "count=0", "count=1");
}

static void counts_of_shared_buffers_differ(void) {
  struct call usual = sum_of(409600);
  struct call odd = sum_of(409598);
  usual.zero_copy = odd.zero_copy = true;
  disagree(usual, odd, "409600", "409598");
}

static void counts_choose_different_algorithms(void) {
  disagree(sum_of(1), sum_of(SANITIZED ? 800000 : 8000000), "count=1,", "count=800000");
}

static void the_text_shows_both_calls(void) {
  ecclComm_t comm = join();
  float values[8] = {0};
  for (int i = 0; i < 1041; i++)
    SUCCEEDS(ecclAllReduce(values, values, 8, ecclFloat32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidUsage,
          ecclAllReduce(values, values, 8 - my_rank, ecclFloat32, ecclSum, comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm),
                 "collective 1042: rank 0 called all_reduce(count=8, float32, sum), rank 1 called "
                 "all_reduce(count=7, float32, sum)");
  leave_together(comm);
}

static void types_differ(void) {
  struct call odd = sum_of(5);
  odd.type = ecclFloat32;
  disagree(sum_of(5), odd, "int32", "float32");
  odd.type = ecclInt64;
  disagree(sum_of(5), odd, "int32", "int64");
}

static void operations_differ(void) {
  struct call odd = sum_of(5);
  odd.op = ecclMax;
  disagree(sum_of(5), odd, "sum", "max");
}

static void collectives_differ(void) {
  struct call odd = sum_of(5);
  odd.kind = ALL_GATHER;
  disagree(sum_of(5), odd, "all_reduce", "all_gather");
}

static void roots_differ(void) {
  ecclComm_t comm = join();
  int value = my_rank;
  job_barrier();
  expect_mismatch(ecclBroadcast(&value, &value, 1, ecclInt32, my_rank, comm, NULL), comm);
  CHECK_EQUAL(value, my_rank);
  leave_together(comm);
}

/* No rank makes another call, since that call would reveal the mismatch by itself. */
static void expect_async_mismatch(ecclResult_t result, ecclComm_t comm, const char *word,
                                  const char *other) {
  double start = seconds_now();
  CHECK(result == ecclSuccess || result == ecclInvalidUsage);
  EVENTUALLY(async_error(comm) != ecclSuccess);
  CHECK(seconds_now() - start < 2 || SANITIZED);
  RETURNS(ecclInvalidUsage, async_error(comm));
  CHECK_CONTAINS(ecclGetLastError(comm), word);
  CHECK_CONTAINS(ecclGetLastError(comm), other);
  leave_together(comm);
}

static void each_names_itself_the_root_and_only_sends(void) {
  ecclComm_t comm = join();
  int value = my_rank;
  expect_async_mismatch(ecclBroadcast(&value, &value, 1, ecclInt32, my_rank, comm, NULL), comm,
                        "root=0", "root=1");
}

static void each_names_another_the_root_and_only_waits(void) {
  ecclComm_t comm = join();
  int value = my_rank;
  ecclResult_t result =
      ecclBroadcast(&value, &value, 1, ecclInt32, (my_rank + 1) % rank_count, comm, NULL);
  RETURNS(ecclInvalidUsage, result);
  CHECK_EQUAL(value, my_rank);
  expect_async_mismatch(result, comm, "called broadcast(count=1, int32, root=", "), rank ");
}

static void one_sends_where_the_others_go_on(void) {
  ecclComm_t comm = join();
  int value = my_rank;
  ecclResult_t result = my_rank == 1
                            ? ecclReduce(&value, NULL, 1, ecclInt32, ecclSum, 0, comm, NULL)
                            : ecclBroadcast(&value, &value, 1, ecclInt32, 0, comm, NULL);
  expect_async_mismatch(result, comm, "broadcast(count=1", "reduce(count=1");
}

enum { BLOCK_STRIDE = 8, UNWRITTEN = -1 };

struct uneven {
  size_t counts[MAX_RANKS], offsets[MAX_RANKS];
  int values[MAX_RANKS * BLOCK_STRIDE];
};

/* Two elements for each rank. */
static struct uneven uneven_filled_with(int value) {
  struct uneven blocks;
  for (int rank = 0; rank < MAX_RANKS; rank++) {
    blocks.counts[rank] = 2;
    blocks.offsets[rank] = (size_t)rank * BLOCK_STRIDE;
  }
  memset(blocks.values, value, sizeof blocks.values);
  return blocks;
}

static void check_gaps(const struct uneven *blocks) {
  for (int i = 0; i < MAX_RANKS * BLOCK_STRIDE; i++)
    CHECK((size_t)i % BLOCK_STRIDE < blocks->counts[i / BLOCK_STRIDE] ||
          blocks->values[i] == UNWRITTEN);
}

static void exchange_uneven(size_t sent, size_t expected) {
  ecclComm_t comm = join();
  struct uneven from = uneven_filled_with(0);
  struct uneven to = uneven_filled_with(UNWRITTEN);
  if (my_rank == 0)
    from.counts[1] = sent;
  if (my_rank == 1)
    to.counts[0] = expected;
  ecclResult_t result = ecclAlltoAllv(from.values, from.counts, from.offsets, ecclInt32, to.values,
                                      to.counts, to.offsets, ecclInt32, comm, NULL);
  CHECK(my_rank != 1 || result == ecclInvalidUsage);
  check_gaps(&to);
  char calls[2][48];
  snprintf(calls[0], sizeof calls[0], "rank 0 called all_to_all_v(count=%zu,", sent);
  snprintf(calls[1], sizeof calls[1], "rank 1 called all_to_all_v(count=%zu,", expected);
  expect_async_mismatch(result, comm, calls[0], calls[1]);
}

static void uneven_counts_do_not_pair_up(void) {
  exchange_uneven(5, 2);
  exchange_uneven(0, 2);
  exchange_uneven(2, 0);
}

/* Both directions between two ranks are cut into chunks by the longer one. */
static void the_direction_that_agrees_is_not_blamed(void) {
  enum { AGREED = 200000, EXPECTED = 300000, SENT = 330000 };
  ecclComm_t comm = join();
  exercise(comm);
  const size_t sent[2][2] = {{0, AGREED}, {SENT, 0}};
  const size_t expected[2][2] = {{0, EXPECTED}, {AGREED, 0}};
  const size_t offsets[2] = {0};
  char *memory = allocate(2 * (size_t)SENT);
  job_barrier();
  RETURNS(ecclInvalidUsage, ecclAlltoAllv(memory, sent[my_rank], offsets, ecclUint8, memory + SENT,
                                          expected[my_rank], offsets, ecclUint8, comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), "rank 1 called all_to_all_v(count=330000,");
  free(memory);
  leave_together(comm);
}

/* The root, rank 0, and rank 1 differ on the length of rank 1's block. */
static void move_uneven_block(bool gathers, size_t at_root, size_t at_peer) {
  ecclComm_t comm = join();
  size_t counts[RANK_CAPACITY] = {[1] = at_root};
  size_t offsets[RANK_CAPACITY] = {0};
  size_t own_count = my_rank == 1 ? at_peer : 0;
  char *all = allocate(at_root + 1);
  char *own = allocate(own_count + 1);
  ecclResult_t result =
      gathers ? ecclGatherV(own, own_count, all, counts, offsets, ecclUint8, 0, comm, NULL)
              : ecclScatterV(all, counts, offsets, own, own_count, ecclUint8, 0, comm, NULL);
  CHECK(my_rank != !gathers || result == ecclInvalidUsage);
  char calls[2][48];
  for (int rank = 0; rank < 2; rank++)
    snprintf(calls[rank], sizeof calls[rank], "rank %d called %s(count=%zu,", rank,
             gathers ? "gather_v" : "scatter_v", rank ? at_peer : at_root);
  expect_async_mismatch(result, comm, calls[0], calls[1]);
  free(all);
  free(own);
}

/* Over a network, a long block waits for the root's request and a short one does not. */
static void a_block_differs_from_the_roots_count(void) {
  move_uneven_block(true, 0, 1 << 20);
  move_uneven_block(true, 1 << 20, 2);
  move_uneven_block(false, 5, 2);
}

static void an_announcement_is_described_as_its_call(void) {
  ecclComm_t comm = join();
  uint64_t own = UINT64_MAX - (uint64_t)my_rank;
  uint64_t all[3] = {0};
  RETURNS(ecclInvalidArgument, ecclAnnounce(&own, all, "sum", 1, ecclInt8, ecclSum, 0, comm, NULL));
  SUCCEEDS(ecclAnnounce(&own, all, "reduce", 1 << 30, ecclFloat32, ecclMax, 1, comm, NULL));
  for (int rank = 0; rank < 3; rank++)
    CHECK(all[rank] == UINT64_MAX - (uint64_t)rank);
  job_barrier();
  ecclResult_t result =
      my_rank ? ecclAnnounce(&own, all, "reduce", 77, ecclFloat32, ecclMax, 1, comm, NULL)
              : ecclAllGather(&own, all, 1, ecclUint64, comm, NULL);
  RETURNS(ecclInvalidUsage, result);
  expect_async_mismatch(result, comm, "rank 0 called all_gather(count=1,",
                        "announced reduce(count=77, float32, max, root=1)");
}

/* The last rank's counts have the same sum as the others'. */
static void tables_of_uneven_counts_differ(void) {
  for (int gathers = 0; gathers < 2; gathers++) {
    ecclComm_t comm = join();
    struct uneven blocks = uneven_filled_with(UNWRITTEN);
    int own[2] = {0};
    if (my_rank == 2) {
      blocks.counts[0] = 1;
      blocks.counts[1] = 3;
    }
    ecclResult_t result = gathers ? ecclAllGatherV(own, 2, blocks.values, blocks.counts,
                                                   blocks.offsets, ecclInt32, comm, NULL)
                                  : ecclReduceScatterV(blocks.values, blocks.counts, blocks.offsets,
                                                       own, 2, ecclInt32, ecclSum, comm, NULL);
    RETURNS(ecclInvalidUsage, result);
    check_gaps(&blocks);
    expect_async_mismatch(result, comm, "rank 2 called", "digest of counts");
  }
}

static void a_rejected_collective_keeps_its_sequence_number(void) {
  ecclComm_t comm = join();
  int value = 1;
  job_barrier();
  if (my_rank == 0)
    RETURNS(ecclInvalidArgument, ecclAllReduce(NULL, &value, 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidUsage, ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, comm, NULL));
  leave_together(comm);
}

/* The ranks have the same total count, but divided differently among the calls. Fusion must not
 * hide that. */
static void grouped_counts_differ(void) {
  ecclComm_t comm = join();
  int values[2][3] = {0};
  job_barrier();
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(
        ecclAllReduce(values[i], values[i], i == my_rank ? 3 : 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  leave_together(comm);
}

static void block_in_a_callback(ecclResult_t result, void *comm) {
  SUCCEEDS(result);
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
}

static void a_collective_refused_in_a_callback_keeps_its_sequence_number(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  if (my_rank == 0)
    SUCCEEDS(ecclStreamAddCallback(stream, block_in_a_callback, comm));
  SUCCEEDS(ecclStreamDestroy(stream));
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
  leave_together(comm);
}

static void receive_wrong_length(size_t sent, size_t expected, bool tagged) {
  enum { GUARD_COUNT = 64 };
  describe("%zu elements sent, %zu expected", sent, expected);
  ecclComm_t comm = join();
  int *message =
      my_rank == 0 ? new_message(sent, 1) : allocate((expected + GUARD_COUNT) * sizeof(int));
  job_barrier();
  if (my_rank == 0) {
    expect_mismatch(ecclSend(message, sent, ecclInt32, 1, comm, NULL), comm);
  } else {
    RETURNS(ecclInvalidUsage,
            tagged ? ecclRecvTagged(message, expected, ecclInt32, 0, 0, NULL, comm, NULL)
                   : ecclRecv(message, expected, ecclInt32, 0, comm, NULL));
    CHECK(all_bytes_are(message + expected, GUARD_COUNT * sizeof(int), 0));
  }
  char calls[160];
  snprintf(calls, sizeof calls,
           "rank 0 called send(count=%zu, int32, peer=1, tag=0), rank 1 called recv(%s=%zu, int32",
           sent, tagged ? "capacity" : "count", expected);
  CHECK_CONTAINS(ecclGetLastError(comm), calls);
  leave_together(comm);
  free(message);
}

static void a_message_is_too_long(void) {
  receive_wrong_length(SHORT_MESSAGE, SHORT_MESSAGE - 1, true);
  receive_wrong_length(LONG_MESSAGE, LONG_MESSAGE - 1, true);
  receive_wrong_length(LONG_MESSAGE, 1, false);
}

static void an_untagged_message_is_too_short(void) {
  receive_wrong_length(SHORT_MESSAGE, SHORT_MESSAGE + 1, false);
  receive_wrong_length(LONG_MESSAGE, LONG_MESSAGE + 1, false);
}

static void a_mismatch_in_a_pair_stays_there(void) {
  ecclComm_t comm = join();
  if (my_rank < 2) {
    ecclComm_t pair;
    int values[2] = {0};
    SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
    RETURNS(ecclInvalidUsage,
            ecclAllReduce(values, values, 1 + my_rank, ecclInt32, ecclSum, pair, NULL));
  }
  exercise(comm);
  leave(comm);
}

/* The rank `forgetful` rejects more collectives than a rank remembers, so it can no longer say what
 * its first call was. Then rank 0 broadcasts. */
static void broadcast_after_forgetting(int forgetful, const char *words) {
  ecclComm_t comm = join();
  int value = my_rank;
  for (int i = 0; my_rank == forgetful && i < 1000; i++)
    RETURNS(ecclInvalidArgument, ecclBroadcast(&value, &value, 1, ecclInt32, -1, comm, NULL));
  job_barrier();
  expect_async_mismatch(ecclBroadcast(&value, &value, 1, ecclInt32, 0, comm, NULL), comm,
                        "collective 1: ", words);
  CHECK_EQUAL(value, my_rank);
}

static void a_mismatch_with_a_forgotten_call_is_found(void) {
  broadcast_after_forgetting(1, "rank 1 made a call that did not receive its data");
  broadcast_after_forgetting(0,
                             "rank 0 made another call there and has gone on to collective 1001");
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(counts_differ, .ranks = 2, .up_to = 4, .everywhere = true),
      CASE(counts_of_shared_buffers_differ, .ranks = 3, .everywhere = true),
      CASE(counts_choose_different_algorithms, .ranks = 4, .everywhere = true),
      CASE(the_text_shows_both_calls, .ranks = 2),
      CASE(types_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(operations_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(collectives_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(roots_differ, .ranks = 2, .everywhere = true),
      CASE(each_names_itself_the_root_and_only_sends, .ranks = 2, .everywhere = true),
      CASE(each_names_another_the_root_and_only_waits, .ranks = 3, .everywhere = true),
      CASE(one_sends_where_the_others_go_on, .ranks = 4, .everywhere = true),
      CASE(uneven_counts_do_not_pair_up, .ranks = 3, .everywhere = true),
      CASE(the_direction_that_agrees_is_not_blamed, .ranks = 2, .everywhere = true),
      CASE(a_block_differs_from_the_roots_count, .ranks = 4, .everywhere = true),
      CASE(an_announcement_is_described_as_its_call, .ranks = 3, .everywhere = true),
      CASE(tables_of_uneven_counts_differ, .ranks = 3, .everywhere = true),
      CASE(a_rejected_collective_keeps_its_sequence_number, .ranks = 2, .up_to = 3,
           .everywhere = true),
      CASE(a_collective_refused_in_a_callback_keeps_its_sequence_number, .ranks = 2),
      CASE(grouped_counts_differ, .ranks = 2, .everywhere = true),
      CASE(a_message_is_too_long, .ranks = 2, .everywhere = true),
      CASE(an_untagged_message_is_too_short, .ranks = 2, .everywhere = true),
      CASE(a_mismatch_in_a_pair_stays_there, .ranks = 3, .everywhere = true),
      CASE(a_mismatch_with_a_forgotten_call_is_found, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
