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

/* ---- Idle functions that use the thread's group while ecclGroupEnd is waiting ---- */

/* The group is long enough to move the thread's array of calls. */
static int run_a_long_group(void *argument) {
  ecclComm_t *alone = argument;
  static int values[100];
  SUCCEEDS(ecclGroupStart());
  for (size_t i = 0; *alone && i < LENGTH(values); i++)
    SUCCEEDS(ecclAllReduce(&values[i], &values[i], 1, ecclInt32, ecclSum, *alone, NULL));
  SUCCEEDS(ecclGroupEnd());
  mark(IN_GROUP);
  return idle_state.cancel;
}

static void it_may_run_a_group_inside_a_group_end(void) {
  ecclComm_t alone = NULL;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = my_rank == 0 ? run_a_long_group : NULL;
  config.idleArg = &alone;
  ecclComm_t comm = join_with(&config);
  SUCCEEDS(ecclCommInitAll(&alone, 1));
  job_barrier();
  int before = marks(IN_GROUP);
  if (my_rank == 1)
    EVENTUALLY(marks(IN_GROUP) >= before + ENOUGH_CALLS);
  int sums[] = {1, 2};
  int received = -1;
  SUCCEEDS(ecclGroupStart());
  for (size_t i = 0; i < LENGTH(sums); i++)
    SUCCEEDS(ecclAllReduce(&sums[i], &sums[i], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclSend(&my_rank, 1, ecclInt32, 1 - my_rank, comm, NULL));
  SUCCEEDS(ecclRecv(&received, 1, ecclInt32, 1 - my_rank, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  CHECK(sums[0] == 2 && sums[1] == 4 && received == 1 - my_rank);
  leave(comm);
  leave(alone);
}

/* The failed group waits to tell the second rank, which never comes. */
static void its_group_does_not_hide_the_error_of_a_failed_group(void) {
  ecclComm_t none = NULL;
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = run_a_long_group;
  config.idleArg = &none;
  idle_state.cancel = true;
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclCommInitRankConfig(&comm, 2, id, 0, &config));
  RETURNS(ecclInvalidArgument, ecclBarrier(NULL, NULL));
  RETURNS(ecclInvalidArgument, ecclGroupEnd());
  CHECK(marks(IN_GROUP) > 0);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_wait_calls_it, .ranks = 2, .everywhere = true),
      CASE(cancelling_a_call_revokes, .ranks = 2, .everywhere = true),
      CASE(cancelling_a_stream_wait_revokes, .ranks = 2),
      CASE(cancelling_a_split_revokes, .ranks = 2),
      CASE(initialisation_can_be_cancelled, .ranks = 1),
      CASE(it_may_run_a_group_inside_a_group_end, .ranks = 2),
      CASE(its_group_does_not_hide_the_error_of_a_failed_group, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
