/* Bad arguments are refused with a message and harm nothing. */
#include "support/call.h"
#include "support/harness.h"

#define REJECTS(call) (RETURNS(ecclInvalidArgument, call), CHECK(ecclGetLastError(NULL)[0]))

static int input[16];
static int output[16];

static void stays_usable(ecclComm_t comm) {
  SUCCEEDS(async_error(comm));
  exercise(comm);
  leave(comm);
}

static void version_and_error_strings(void) {
  int version;
  SUCCEEDS(ecclGetVersion(&version));
  CHECK_EQUAL(version, ECCL_VERSION_CODE);
  CHECK_EQUAL(strlen(ecclGetLastError(NULL)), 0);
  for (int result = ecclSuccess; result <= ecclTimeout + 1; result++) {
    CHECK(ecclGetErrorString(result)[0]);
    for (int other = ecclSuccess; other < result; other++)
      CHECK(strcmp(ecclGetErrorString(result), ecclGetErrorString(other)) != 0);
  }
}

static void bad_initialisations(void) {
  ecclUniqueId id = shared_id();
  ecclUniqueId junk = {0};
  ecclComm_t comm;
  REJECTS(ecclGetUniqueId(NULL));
  REJECTS(ecclCommInitRank(NULL, 1, id, 0));
  REJECTS(ecclCommInitRank(&comm, 0, id, 0));
  REJECTS(ecclCommInitRank(&comm, 2, id, 2));
  REJECTS(ecclCommInitRank(&comm, 2, id, -1));
  REJECTS(ecclCommInitRank(&comm, 2, junk, 0));
  REJECTS(ecclCommInitAll(NULL, 1));
  REJECTS(ecclCommInitAll(&comm, 0));
  ecclConfig_t config = {0};
  REJECTS(ecclCommInitRankConfig(&comm, 1, id, 0, &config));
  config = (ecclConfig_t)ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = -5;
  REJECTS(ecclCommInitRankConfig(&comm, 1, id, 0, &config));

  SUCCEEDS(ecclCommInitRank(&comm, 1, id, 0));
  stays_usable(comm);
}

static void bad_communicator_calls(void) {
  ecclComm_t comm = join();
  ecclComm_t other;
  int number;
  REJECTS(ecclCommCount(NULL, &number));
  REJECTS(ecclCommCount(comm, NULL));
  REJECTS(ecclCommUserRank(NULL, &number));
  REJECTS(ecclCommUserRank(comm, NULL));
  REJECTS(ecclCommGetAsyncError(comm, NULL));
  REJECTS(ecclCommSetTimeout(comm, -1));
  REJECTS(ecclCommRevoke(comm, 1));
  REJECTS(ecclCommPair(comm, rank_count, &other));
  REJECTS(ecclCommPair(comm, -1, &other));
  REJECTS(ecclCommPair(comm, 0, NULL));
  REJECTS(ecclCommSplit(NULL, 0, 0, &other, NULL));
  REJECTS(ecclCommSplit(comm, 0, 0, NULL, NULL));
  REJECTS(ecclCommSplit(comm, -2, 0, &other, NULL));
  stays_usable(comm);
}

static void bad_collectives(void) {
  ecclComm_t comm = join();
  REJECTS(ecclAllReduce(input, output, 1, ecclInt32, ecclSum, NULL, NULL));
  REJECTS(ecclBarrier(NULL, NULL));
  REJECTS(ecclAllReduce(NULL, output, 1, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAllReduce(input, NULL, 1, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAllReduce(input, output, 1, (ecclDataType_t)12, ecclSum, comm, NULL));
  REJECTS(ecclAllReduce(input, output, 1, (ecclDataType_t)37, ecclSum, comm, NULL));
  REJECTS(ecclAllReduce(input, output, 1, ecclInt32, (ecclRedOp_t)5, comm, NULL));
  REJECTS(ecclAllReduce(input, output, 1, ecclInt32, ecclMaxRedOp, comm, NULL));
  REJECTS(ecclAllReduce(input, output, SIZE_MAX / 2, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAllGather(input, output, SIZE_MAX / 2 + 1, ecclInt8, comm, NULL));
  REJECTS(ecclAllGather(input, NULL, 1, ecclInt32, comm, NULL));
  REJECTS(ecclReduceScatter(NULL, output, 1, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAlltoAll(input, NULL, 1, ecclInt32, comm, NULL));
  for (int root = -1; root <= rank_count; root += rank_count + 1) {
    REJECTS(ecclReduce(input, output, 1, ecclInt32, ecclSum, root, comm, NULL));
    REJECTS(ecclBroadcast(input, output, 1, ecclInt32, root, comm, NULL));
    REJECTS(ecclGather(input, output, 1, ecclInt32, root, comm, NULL));
    REJECTS(ecclScatter(input, output, 1, ecclInt32, root, comm, NULL));
  }

  ecclStream_t stream = new_stream();
  REJECTS(ecclAllReduce(NULL, output, 1, ecclInt32, ecclSum, comm, stream));
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  stays_usable(comm);
}

static void bad_uneven_counts(void) {
  const size_t counts[] = {2, 2};
  const size_t offsets[] = {0, 2};
  const size_t overflowing[] = {0, SIZE_MAX - 1};
  ecclComm_t comm = join();
  REJECTS(ecclAllGatherV(input, 2, output, NULL, offsets, ecclInt32, comm, NULL));
  REJECTS(ecclAllGatherV(input, 2, output, counts, NULL, ecclInt32, comm, NULL));
  REJECTS(ecclAllGatherV(input, 2, output, counts, overflowing, ecclInt32, comm, NULL));
  REJECTS(ecclAllGatherV(input, 2, output, counts, (size_t[]){1, 0}, ecclInt32, comm, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ranks 0 and 1 overlap");
  REJECTS(ecclAllGatherV(input, 1, output, counts, offsets, ecclInt32, comm, NULL));
  REJECTS(ecclReduceScatterV(input, NULL, offsets, output, 2, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclReduceScatterV(input, counts, offsets, output, 1, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAlltoAllv(input, counts, NULL, ecclInt32, output, counts, offsets, ecclInt32, comm,
                        NULL));
  REJECTS(ecclAlltoAllv(input, counts, offsets, ecclInt32, output, counts, offsets, ecclFloat32,
                        comm, NULL));
  stays_usable(comm);
}

static void partly_overlapping_buffers(void) {
  const size_t counts[] = {2, 2};
  const size_t offsets[] = {0, 2};
  int *block_of_peer = output + offsets[1 - my_rank];
  ecclComm_t comm = join();
  REJECTS(ecclAllReduce(output, output + 1, 2, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAllReduce(output + 1, output, 2, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAllGather(block_of_peer, output, 2, ecclInt32, comm, NULL));
  REJECTS(ecclAllGatherV(block_of_peer, 2, output, counts, offsets, ecclInt32, comm, NULL));
  REJECTS(ecclReduceScatter(output, block_of_peer, 2, ecclInt32, ecclSum, comm, NULL));
  REJECTS(ecclAlltoAll(output, output + 3, 2, ecclInt32, comm, NULL));
  SUCCEEDS(ecclAllReduce(output, output + 2, 2, ecclInt32, ecclSum, comm, NULL));
  stays_usable(comm);
}

static void operations_that_a_type_lacks(void) {
  ecclComm_t comm = join();
  for (int i = 0; i < TYPE_COUNT * OP_COUNT; i++) {
    ecclDataType_t type = every_type[i / OP_COUNT];
    ecclRedOp_t op = every_op[i % OP_COUNT];
    describe("type %d, op %d", type, op);
    if (type_has_op(type, op))
      continue;
    if (op == PREMUL_SUM)
      REJECTS(ecclRedOpCreatePreMulSum(&op, input, type, ecclScalarHostImmediate, comm));
    else
      REJECTS(ecclAllReduce(input, output, 1, type, op, comm, NULL));
  }
  stays_usable(comm);
}

static void bad_created_operations(void) {
  ecclComm_t comm = join();
  ecclRedOp_t op;
  REJECTS(ecclRedOpCreatePreMulSum(NULL, input, ecclInt32, ecclScalarHostImmediate, comm));
  REJECTS(ecclRedOpCreatePreMulSum(&op, NULL, ecclInt32, ecclScalarHostImmediate, comm));
  REJECTS(ecclRedOpCreatePreMulSum(&op, input, ecclInt32, (ecclScalarResidence_t)0, comm));
  REJECTS(ecclRedOpDestroy(ecclSum, comm));
  SUCCEEDS(ecclRedOpCreatePreMulSum(&op, input, ecclInt32, ecclScalarHostImmediate, comm));
  REJECTS(ecclAllReduce(input, output, 1, ecclFloat32, op, comm, NULL));
  SUCCEEDS(ecclRedOpDestroy(op, comm));
  REJECTS(ecclAllReduce(input, output, 1, ecclInt32, op, comm, NULL));
  REJECTS(ecclRedOpDestroy(op, comm));
  stays_usable(comm);
}

static void bad_sends_and_receives(void) {
  ecclComm_t comm = join();
  /* Only one rank makes the bad calls. That is harmless, since unlike a collective a message uses
   * up no sequence number. */
  if (my_rank == 0) {
    REJECTS(ecclSend(input, 1, ecclInt32, 1, NULL, NULL));
    REJECTS(ecclSend(NULL, 1, ecclInt32, 1, comm, NULL));
    REJECTS(ecclRecv(NULL, 1, ecclInt32, 1, comm, NULL));
    REJECTS(ecclSend(input, 1, (ecclDataType_t)12, 1, comm, NULL));
    REJECTS(ecclSend(input, 1, ecclInt32, rank_count, comm, NULL));
    REJECTS(ecclRecv(output, 1, ecclInt32, rank_count, comm, NULL));
    REJECTS(ecclSendTagged(input, 1, ecclInt32, ECCL_ANY_SOURCE, 0, comm, NULL));
    REJECTS(ecclSendTagged(input, 1, ecclInt32, 1, ECCL_ANY_TAG, comm, NULL));
    REJECTS(ecclRecvTagged(output, 1, ecclInt32, -3, 0, NULL, comm, NULL));
    REJECTS(ecclRecvTagged(output, 1, ecclInt32, 1, -2, NULL, comm, NULL));
  }
  stays_usable(comm);
}

static void bad_stream_calls(void) {
  ecclStream_t stream = new_stream();
  REJECTS(ecclStreamCreate(NULL));
  REJECTS(ecclEventCreate(NULL));
  REJECTS(ecclStreamAddCallback(stream, NULL, NULL));
  REJECTS(ecclStreamWaitEvent(stream, NULL));
  REJECTS(ecclEventRecord(NULL, stream));
  REJECTS(ecclEventQuery(NULL));
  REJECTS(ecclEventSynchronize(NULL));
  REJECTS(ecclStreamSynchronizeFor(stream, -1));
  ecclEvent_t event = new_event();
  REJECTS(ecclEventSynchronizeFor(event, -1));
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(version_and_error_strings, .ranks = 1),
      CASE(bad_initialisations, .ranks = 1),
      CASE(bad_communicator_calls, .ranks = 2),
      CASE(bad_collectives, .ranks = 2, .everywhere = true),
      CASE(bad_uneven_counts, .ranks = 2),
      CASE(partly_overlapping_buffers, .ranks = 2),
      CASE(operations_that_a_type_lacks, .ranks = 2),
      CASE(bad_created_operations, .ranks = 2),
      CASE(bad_sends_and_receives, .ranks = 2),
      CASE(bad_stream_calls, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
