/* Ranks that disagree get ecclInvalidUsage, not a hang or a wrong result. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

/* A rank that only sends may finish its call, and hear of the mismatch at the next. */
static void expect_mismatch(ecclResult_t result, ecclComm_t comm) {
  RETURNS(ecclInvalidUsage, result == ecclSuccess ? ecclBarrier(comm, NULL) : result);
  RETURNS(ecclInvalidUsage, async_error(comm));
  RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
}

/* The last rank makes the odd call. Every rank needs its data, so none can succeed. */
static void disagree(struct call usual, struct call odd, const char *usual_word,
                     const char *odd_word) {
  ecclComm_t comm = join();
  struct call call = my_rank == rank_count - 1 ? odd : usual;
  exercise(comm);
  meet();
  call_prepare(&call, comm);
  RETURNS(ecclInvalidUsage, call_issue(&call, NULL));
  CHECK_CONTAINS(ecclGetLastError(comm), usual_word);
  CHECK_CONTAINS(ecclGetLastError(comm), odd_word);
  expect_mismatch(ecclInvalidUsage, comm);
  call_release(&call);
  leave_together(comm);
}

static void counts_differ(void) {
  disagree(sum_of(137), sum_of(139), "137", "139");
  disagree(sum_of(409600), sum_of(409598), "409600", "409598");
}

static void types_differ(void) {
  struct call odd = sum_of(5);
  odd.type = ecclFloat32;
  disagree(sum_of(5), odd, "int32", "float32");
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
  meet();
  expect_mismatch(ecclBroadcast(&value, &value, 1, ecclInt32, my_rank, comm, NULL), comm);
  CHECK_EQUAL(value, my_rank);
  leave_together(comm);
}

static void a_rejected_collective_keeps_its_place(void) {
  ecclComm_t comm = join();
  int value = 1;
  meet();
  if (my_rank == 0)
    RETURNS(ecclInvalidArgument, ecclAllReduce(NULL, &value, 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidUsage, ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, comm, NULL));
  leave_together(comm);
}

/* The same elements in all, cut differently: a fused call must not hide that. */
static void grouped_counts_differ(void) {
  ecclComm_t comm = join();
  int values[2][3] = {0};
  meet();
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(
        ecclAllReduce(values[i], values[i], i == my_rank ? 3 : 1, ecclInt32, ecclSum, comm, NULL));
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  leave_together(comm);
}

static void receive_wrong_length(size_t sent, size_t expected, bool tagged) {
  enum { GUARD_COUNT = 64 };
  describe("%zu elements sent, %zu expected", sent, expected);
  ecclComm_t comm = join();
  int *message =
      my_rank == 0 ? new_message(sent, 1) : allocate((expected + GUARD_COUNT) * sizeof(int));
  meet();
  if (my_rank == 0) {
    expect_mismatch(ecclSend(message, sent, ecclInt32, 1, comm, NULL), comm);
  } else {
    RETURNS(ecclInvalidUsage,
            tagged ? ecclRecvTagged(message, expected, ecclInt32, 0, 0, NULL, comm, NULL)
                   : ecclRecv(message, expected, ecclInt32, 0, comm, NULL));
    CHECK(all_bytes_are(message + expected, GUARD_COUNT * sizeof(int), 0));
  }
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

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(counts_differ, .ranks = 2, .up_to = 4, .everywhere = true),
      CASE(types_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(operations_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(collectives_differ, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(roots_differ, .ranks = 2, .everywhere = true),
      CASE(a_rejected_collective_keeps_its_place, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(grouped_counts_differ, .ranks = 2, .everywhere = true),
      CASE(a_message_is_too_long, .ranks = 2, .everywhere = true),
      CASE(an_untagged_message_is_too_short, .ranks = 2, .everywhere = true),
      CASE(a_mismatch_in_a_pair_stays_there, .ranks = 3, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
