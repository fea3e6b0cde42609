/* The creation of a communicator fails on this rank, before the rank has met the others. */
#include "support/harness.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void a_failed_split_of_a_revoked_parent_leaves_its_tuning(void) {
  int tuning = memfd_create("tuning", 0);
  CHECK(dprintf(tuning, "eccl-tuning 1\n") > 0);
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", tuning);
  set_variable("ECCL_TUNING_FILE", path);
  ecclComm_t comm = join();
  ecclComm_t part;
  SUCCEEDS(ecclCommRevoke(comm, 0));

  set_variable("ECCL_TRACE_FILE", "/dev/null/trace");
  RETURNS(ecclSystemError, ecclCommSplit(comm, 0, 0, &part, NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_TRACE_FILE");
  set_variable("ECCL_TRACE_FILE", NULL);
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &part, NULL));
  leave(part);
  leave(comm);
  close(tuning);
}

static void a_rank_of_a_group_that_gets_no_thread_tells_the_others(void) {
  ecclComm_t running = join(); /* keeps the progress thread alive */
  ecclComm_t comms[2];
  ecclUniqueId id;
  SUCCEEDS(ecclGetUniqueId(&id));
  pthread_attr_t huge_stack;
  CHECK_EQUAL(pthread_attr_init(&huge_stack), 0);
  CHECK_EQUAL(pthread_attr_setstacksize(&huge_stack, SIZE_MAX / 4), 0);
  CHECK_EQUAL(pthread_setattr_default_np(&huge_stack), 0);

  SUCCEEDS(ecclGroupStart());
  for (int rank = 0; rank < 2; rank++)
    SUCCEEDS(ecclCommInitRank(&comms[rank], 2, id, rank));
  CHECK(ecclGroupEnd() != ecclSuccess);
  CHECK_CONTAINS(ecclGetLastError(NULL), "cannot start a thread");
  CHECK(!comms[0] && !comms[1]);
  leave(running);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_failed_split_of_a_revoked_parent_leaves_its_tuning, .ranks = 1),
      CASE(a_rank_of_a_group_that_gets_no_thread_tells_the_others, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
