/* A send or receive has a deadline only while something waits for it. */
#include "support/harness.h"
#include "support/message.h"

enum { TIMEOUT_MS = 60, LATE_MS = 3 * TIMEOUT_MS };

static ecclComm_t join_with_short_timeout(void) {
  ecclComm_t comm = join();
  job_barrier(); /* a timeout would fail a rank that is still joining */
  SUCCEEDS(ecclCommSetTimeout(comm, my_rank == 0 ? TIMEOUT_MS : 0));
  return comm;
}

static void calls_that_are_only_posted_or_polled_do_not_time_out(void) {
  ecclComm_t comm = join_with_short_timeout();
  if (my_rank == 1) {
    job_barrier();
    send_message(SHORT_MESSAGE, 1, 0, 1, comm);
    send_message(SHORT_MESSAGE, 2, 0, 2, comm);
    receive_message(LONG_MESSAGE, 3, 0, 3, comm);
    leave(comm);
    return;
  }
  ecclStream_t streams[] = {new_stream(), new_stream(), new_stream()};
  ecclEvent_t event = new_event();
  int *messages[] = {new_message(SHORT_MESSAGE, 0), new_message(SHORT_MESSAGE, 0),
                     new_message(LONG_MESSAGE, 3)};
  SUCCEEDS(ecclRecvTagged(messages[0], SHORT_MESSAGE, ecclInt32, 1, 1, NULL, comm, streams[0]));
  SUCCEEDS(ecclRecvTagged(messages[1], SHORT_MESSAGE, ecclInt32, ECCL_ANY_SOURCE, 2, NULL, comm,
                          streams[1]));
  SUCCEEDS(ecclSendTagged(messages[2], LONG_MESSAGE, ecclInt32, 1, 3, comm, streams[2]));
  SUCCEEDS(ecclEventRecord(event, streams[0]));
  for (int waited = 0; waited < LATE_MS; waited += 10, sleep_ms(10)) {
    RETURNS(ecclInProgress, ecclEventQuery(event));
    RETURNS(ecclInProgress, ecclStreamQuery(streams[2]));
  }
  RETURNS(ecclInProgress, ecclEventSynchronizeFor(event, LATE_MS));
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(streams[1], LATE_MS));
  SUCCEEDS(async_error(comm));
  SUCCEEDS(ecclCommSetTimeout(comm, 0));
  job_barrier();
  for (int i = 0; i < 3; i++) {
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    consume_message(messages[i], i < 2 ? SHORT_MESSAGE : LONG_MESSAGE, i + 1);
  }
  SUCCEEDS(ecclEventDestroy(event));
  leave(comm);
}

/* Each of these functions waits for the stream's receive in a different way. The receive then times
 * out. */
typedef void wait_function(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event);

static void await_timeout(ecclComm_t comm) {
  EVENTUALLY(async_error(comm) == ecclTimeout);
}

static void by_the_stream(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)comm;
  (void)event;
  RETURNS(ecclTimeout, ecclStreamSynchronize(stream));
}

static void by_an_event(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)comm;
  (void)stream;
  RETURNS(ecclTimeout, ecclEventSynchronize(event));
}

static void ignore(ecclResult_t result, void *unused) {
  (void)result;
  (void)unused;
}

static void by_a_callback(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)event;
  SUCCEEDS(ecclStreamAddCallback(stream, ignore, NULL));
  await_timeout(comm);
}

static void by_a_later_call(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)event;
  SUCCEEDS(ecclSend(NULL, 0, ecclInt32, 1, comm, stream));
  await_timeout(comm);
}

static void by_another_stream(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)stream;
  ecclStream_t other = new_stream();
  SUCCEEDS(ecclStreamWaitEvent(other, event));
  await_timeout(comm);
  SUCCEEDS(ecclStreamDestroy(other));
}

static void by_a_finalize(ecclComm_t comm, ecclStream_t stream, ecclEvent_t event) {
  (void)stream;
  (void)event;
  RETURNS(ecclTimeout, ecclCommFinalize(comm));
}

static void the_deadline_runs_from_the_start_of_the_wait(void) {
  wait_function *const ways[] = {by_the_stream,   by_an_event,       by_a_callback,
                                 by_a_later_call, by_another_stream, by_a_finalize};
  ecclComm_t comms[LENGTH(ways)];
  ecclStream_t streams[LENGTH(ways)];
  ecclEvent_t events[LENGTH(ways)];
  int never_sent[LENGTH(ways)];
  for (size_t i = 0; i < LENGTH(ways); i++)
    comms[i] = join_with_short_timeout();
  for (size_t i = 0; my_rank == 0 && i < LENGTH(ways); i++) {
    SUCCEEDS(ecclRecv(&never_sent[i], 1, ecclInt32, 1, comms[i], streams[i] = new_stream()));
    SUCCEEDS(ecclEventRecord(events[i] = new_event(), streams[i]));
  }
  sleep_ms(LATE_MS);
  for (size_t i = 0; my_rank == 0 && i < LENGTH(ways); i++) {
    describe("waiting in way %zu", i);
    SUCCEEDS(async_error(comms[i]));
    double start = seconds_now();
    ways[i](comms[i], streams[i], events[i]);
    CHECK(seconds_now() - start >= 0.9e-3 * TIMEOUT_MS);
    CHECK_CONTAINS(ecclGetLastError(comms[i]), "waiting for rank 1");
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    SUCCEEDS(ecclEventDestroy(events[i]));
  }
  for (size_t i = 0; i < LENGTH(ways); i++)
    leave_together(comms[i]);
}

static void a_collective_has_its_deadline_without_a_wait(void) {
  ecclComm_t comm = join_with_short_timeout();
  ecclStream_t stream = new_stream();
  if (my_rank == 0)
    SUCCEEDS(ecclBarrier(comm, stream));
  await_timeout(comm);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(calls_that_are_only_posted_or_polled_do_not_time_out, .ranks = 2),
      CASE(the_deadline_runs_from_the_start_of_the_wait, .ranks = 2),
      CASE(a_collective_has_its_deadline_without_a_wait, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
