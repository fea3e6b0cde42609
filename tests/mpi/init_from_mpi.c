/* Usage: init_from_mpi CASE...
 * Tests of <eccl_mpi.h>. */
#include "case.h"

#include <eccl_mpi.h>
#include <stdlib.h>
#include <string.h>

static void expect_failure(ecclResult_t result, ecclResult_t expected, const char *part) {
  const char *text = ecclGetLastError(NULL);
  if (result != expected || !strstr(text, "ecclCommInitFromMPI") || !strstr(text, part))
    case_fail("result %d, \"%s\", instead of %d, \"%s\"", result, text, expected, part);
}

static void test_ranks(void) {
  /* ecclCommInitFromMPI must ignore this address, at which no rank listens. */
  setenv("ECCL_COMM_ID", "localhost:1", true);
  for (int width = 2; width <= world_size; width++) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / width, -world_rank, &part);
    int members[2][MAX_RANKS] = {{0}};
    MPI_Allgather(&world_rank, 1, MPI_INT, members[0], 1, MPI_INT, part);
    ecclComm_t comm = NULL;
    EXPECT(ecclCommInitFromMPI(&comm, part, NULL) == ecclSuccess);
    MPI_Comm_free(&part);
    EXPECT(ecclAllGather(&world_rank, members[1], 1, ecclInt, comm, NULL) == ecclSuccess);
    EXPECT(memcmp(members[0], members[1], sizeof members[0]) == 0);
    ecclCommDestroy(comm);
  }
  unsetenv("ECCL_COMM_ID");
}

static void barrier(void *comm) {
  EXPECT(ecclBarrier(comm, NULL) == ecclSuccess);
}

static void test_progress(void) {
  ecclComm_t comm = NULL;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = 20000;
  EXPECT(ecclCommInitFromMPI(&comm, MPI_COMM_WORLD, &config) == ecclSuccess);
  case_send_during(barrier, comm);
  ecclCommDestroy(comm);
}

static void test_errors(void) {
  ecclComm_t comm = NULL;
  expect_failure(ecclCommInitFromMPI(&comm, MPI_COMM_NULL, NULL), ecclInvalidArgument,
                 "MPI_COMM_NULL");
  MPI_Comm inter = case_intercommunicator();
  expect_failure(ecclCommInitFromMPI(&comm, inter, NULL), ecclInvalidArgument, "intercommunicator");
  MPI_Comm_free(&inter);

  for (int faulty_rank = 0; faulty_rank < 2; faulty_rank++) {
    ecclResult_t expected = world_rank == faulty_rank ? ecclInvalidArgument : ecclRemoteError;
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.timeoutMs = world_rank == faulty_rank ? -5 : 30000;
    expect_failure(ecclCommInitFromMPI(&comm, MPI_COMM_WORLD, &config), expected,
                   "timeoutMs is -5");
    EXPECT(!comm);
    expect_failure(
        ecclCommInitFromMPI(world_rank == faulty_rank ? NULL : &comm, MPI_COMM_WORLD, NULL),
        expected, "comm is NULL");
  }
}

static int count_ranks(MPI_Comm comm) {
  int count = 1;
  SERVED(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm));
  return count;
}

/* This case needs the bridge preloaded. */
static void test_groups(void) {
  ecclComm_t comm = NULL;
  ecclGroupStart();
  served_calls++; /* the broadcast of the id */
  EXPECT(ecclCommInitFromMPI(&comm, MPI_COMM_WORLD, NULL) == ecclSuccess);
  EXPECT(ecclGroupEnd() == ecclSuccess);

  int count = 1;
  MPI_Comm fresh;
  ecclGroupStart();
  EXPECT(ecclAllReduce(&count, &count, 1, ecclInt, ecclSum, comm, NULL) == ecclSuccess);
  EXPECT(count_ranks(MPI_COMM_WORLD) == world_size);
  MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
  EXPECT(count_ranks(fresh) == world_size);
  MPI_Comm_free(&fresh);
  EXPECT(count == 1);
  EXPECT(ecclGroupEnd() == ecclSuccess && count == world_size);
  ecclCommDestroy(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {{"ranks", test_ranks},
                                           {"progress", test_progress},
                                           {"errors", test_errors},
                                           {"groups", test_groups}};
  (void)argc;
  ecclComm_t comm = NULL;
  expect_failure(ecclCommInitFromMPI(&comm, MPI_COMM_WORLD, NULL), ecclInvalidArgument, "MPI_Init");
  int status = cases_run(cases, LENGTH(cases), MPI_THREAD_SINGLE, argv);
  expect_failure(ecclCommInitFromMPI(&comm, MPI_COMM_WORLD, NULL), ecclInvalidArgument, "MPI_Init");
  return status;
}
