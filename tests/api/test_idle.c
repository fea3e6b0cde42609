/* The idle function. Rank 0 has one; rank 1 keeps it waiting until the function has been called. */
#include "support/call.h"
#include "support/harness.h"

enum { IN_INIT, IN_CALL, IN_GROUP, IN_STREAM_WAIT, IN_EVENT_WAIT, IN_SPLIT, IN_CHILD, ELSEWHERE };
enum { ENOUGH_CALLS = 3 };

static struct idle_state {
  int milestone;
  bool cancel;
  pthread_t thread;
} idle_state;

static int idle(void *argument) {
  CHECK(argument == &idle_state);
  CHECK(pthread_equal(idle_state.thread, pthread_self()));
  mark(idle_state.milestone);
  return idle_state.cancel;
}

static ecclConfig_t idle_config(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  if (my_rank == 0) {
    idle_state.thread = pthread_self();
    config.idle = idle;
    config.idleArg = &idle_state;
  }
  return config;
}

static ecclComm_t join_with_idle(void) {
  ecclConfig_t config = idle_config();
  idle_state.milestone = ELSEWHERE;
  return join_with(&config);
}

static void expect_idling(int milestone) {
  describe("waiting for idle calls at milestone %d", milestone);
  if (my_rank == 0)
    idle_state.milestone = milestone;
  else
    EVENTUALLY(marks(milestone) >= ENOUGH_CALLS);
}

static void every_wait_calls_it(void) {
  ecclConfig_t config = idle_config();
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  expect_idling(IN_INIT);
  SUCCEEDS(ecclCommInitRankConfig(&comm, rank_count, id, my_rank, &config));

  expect_idling(IN_CALL);
  call_run(sum_of(5), comm);
  expect_idling(IN_GROUP);
  call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = 5, .root = 1}, comm);

  ecclStream_t stream = new_stream();
  expect_idling(IN_STREAM_WAIT);
  SUCCEEDS(ecclBarrier(comm, stream));
  SUCCEEDS(ecclStreamSynchronize(stream));

  ecclEvent_t event = new_event();
  expect_idling(IN_EVENT_WAIT);
  SUCCEEDS(ecclBarrier(comm, stream));
  SUCCEEDS(ecclEventRecord(event, stream));
  SUCCEEDS(ecclEventSynchronize(event));

  ecclComm_t child;
  expect_idling(IN_SPLIT);
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &child, NULL));
  expect_idling(IN_CHILD);
  call_run(sum_of(5), child);

  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(child);
  leave(comm);
}

static void cancel_in(ecclResult_t (*wait)(ecclComm_t)) {
  ecclComm_t comm = join_with_idle();
  job_barrier();
  if (my_rank == 0) {
    idle_state.cancel = true;
    RETURNS(ecclInvalidUsage, wait(comm));
    idle_state.cancel = false;
    RETURNS(ecclInvalidUsage, async_error(comm));
    RETURNS(ecclInvalidUsage, ecclBarrier(comm, NULL));
  } else {
    int never_sent;
    RETURNS(ecclRemoteError, ecclRecv(&never_sent, 1, ecclInt32, 0, comm, NULL));
  }
  leave_together(comm);
}

static ecclResult_t wait_in_call(ecclComm_t comm) {
  return ecclBarrier(comm, NULL);
}

static ecclResult_t wait_for_stream(ecclComm_t comm) {
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclBarrier(comm, stream));
  ecclResult_t result = ecclStreamSynchronize(stream);
  SUCCEEDS(ecclStreamDestroy(stream));
  return result;
}

static ecclResult_t wait_in_split(ecclComm_t comm) {
  ecclComm_t child;
  return ecclCommSplit(comm, 0, 0, &child, NULL);
}

static void cancelling_a_call_revokes(void) {
  cancel_in(wait_in_call);
}

static void cancelling_a_stream_wait_revokes(void) {
  cancel_in(wait_for_stream);
}

static void cancelling_a_split_revokes(void) {
  cancel_in(wait_in_split);
}

static void initialisation_can_be_cancelled(void) {
  ecclConfig_t config = idle_config();
  ecclComm_t comm;
  idle_state.cancel = true;
  RETURNS(ecclInvalidUsage, ecclCommInitRankConfig(&comm, 2, shared_id(), 0, &config));
  CHECK(ecclGetLastError(NULL)[0]);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_wait_calls_it, .ranks = 2, .everywhere = true),
      CASE(cancelling_a_call_revokes, .ranks = 2, .everywhere = true),
      CASE(cancelling_a_stream_wait_revokes, .ranks = 2),
      CASE(cancelling_a_split_revokes, .ranks = 2),
      CASE(initialisation_can_be_cancelled, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
