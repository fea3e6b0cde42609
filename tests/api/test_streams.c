/* Streams, events and callbacks. A stream is held up by a call whose peer has yet to arrive. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <stdatomic.h>

enum { RELEASED, CALLED_BACK };

/* Rank 0 runs `body` with a stream that is stuck until `release` is called. */
static void with_held_stream(void (*body)(ecclStream_t)) {
  ecclComm_t comm = join();
  if (my_rank == 0) {
    ecclStream_t stream = new_stream();
    SUCCEEDS(ecclBarrier(comm, stream));
    body(stream);
    SUCCEEDS(ecclStreamDestroy(stream));
  } else {
    await_marks(RELEASED, 1);
    SUCCEEDS(ecclBarrier(comm, NULL));
  }
  leave(comm);
}

static void release(void) {
  mark(RELEASED);
}

struct report {
  ecclResult_t result;
  pthread_t thread;
  atomic_int position; /* 1 for the first callback to run; 0 until this one has */
};

static void fill_report(ecclResult_t result, void *argument) {
  struct report *report = argument;
  report->result = result;
  report->thread = pthread_self();
  mark(CALLED_BACK);
  report->position = marks(CALLED_BACK);
}

static void idle_streams_and_events_are_complete(void) {
  ecclStream_t stream = new_stream();
  ecclEvent_t event = new_event();
  SUCCEEDS(ecclStreamQuery(stream));
  SUCCEEDS(ecclStreamSynchronizeFor(stream, 0));
  SUCCEEDS(ecclEventQuery(event));
  SUCCEEDS(ecclEventSynchronize(event));
  SUCCEEDS(ecclStreamWaitEvent(stream, event));
  SUCCEEDS(ecclEventRecord(event, stream));
  SUCCEEDS(ecclEventSynchronize(event));

  struct report report = {0};
  SUCCEEDS(ecclStreamAddCallback(stream, fill_report, &report));
  EVENTUALLY(report.position == 1);
  CHECK(!pthread_equal(report.thread, pthread_self()));
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(stream));
}

static void operations_run_in_order(void) {
  enum { STEPS = 12, COUNT = 5000 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  unsigned char *values = allocate(COUNT);
  unsigned char expected = 1;
  memset(values, expected, COUNT);
  for (int step = 0; step < STEPS; step++) {
    bool multiply = step % 3 == 2;
    SUCCEEDS(ecclAllReduce(values, values, COUNT, ecclUint8, multiply ? ecclProd : ecclSum, comm,
                           stream));
    expected *= multiply ? expected * expected : 3;
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  CHECK(all_bytes_are(values, COUNT, expected));
  free(values);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void wait_with_time_limits(ecclStream_t stream) {
  ecclEvent_t event = new_event();
  SUCCEEDS(ecclEventRecord(event, stream));
  RETURNS(ecclInProgress, ecclStreamQuery(stream));
  RETURNS(ecclInProgress, ecclEventQuery(event));
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 0));
  double start = seconds_now();
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 20));
  RETURNS(ecclInProgress, ecclEventSynchronizeFor(event, 20));
  CHECK(seconds_now() - start >= 0.035);
  release();
  SUCCEEDS(ecclEventSynchronizeFor(event, INT_MAX));
  SUCCEEDS(ecclEventQuery(event));
  SUCCEEDS(ecclStreamSynchronizeFor(stream, INT_MAX));
  SUCCEEDS(ecclStreamQuery(stream));
  SUCCEEDS(ecclEventDestroy(event));
}

static void timed_waits_cancel_nothing(void) {
  with_held_stream(wait_with_time_limits);
}

static void queue_callbacks(ecclStream_t stream) {
  struct report reports[3] = {0};
  for (size_t i = 0; i < LENGTH(reports); i++)
    SUCCEEDS(ecclStreamAddCallback(stream, fill_report, &reports[i]));
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 10));
  CHECK_EQUAL(marks(CALLED_BACK), 0);
  release();
  SUCCEEDS(ecclStreamSynchronize(stream));
  for (size_t i = 0; i < LENGTH(reports); i++) {
    CHECK_EQUAL(reports[i].position, i + 1);
    SUCCEEDS(reports[i].result);
    CHECK(!pthread_equal(reports[i].thread, pthread_self()));
  }
}

static void callbacks_run_in_order_on_a_library_thread(void) {
  with_held_stream(queue_callbacks);
}

static void wait_then_record_again(ecclStream_t held) {
  ecclStream_t waiting = new_stream();
  ecclStream_t empty = new_stream();
  ecclEvent_t event = new_event();
  SUCCEEDS(ecclEventRecord(event, held));
  SUCCEEDS(ecclStreamWaitEvent(waiting, event));
  SUCCEEDS(ecclEventRecord(event, empty));
  SUCCEEDS(ecclEventSynchronize(event));
  SUCCEEDS(ecclEventDestroy(event));
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(waiting, 10));
  release();
  SUCCEEDS(ecclStreamSynchronize(waiting));
  SUCCEEDS(ecclStreamDestroy(waiting));
  SUCCEEDS(ecclStreamDestroy(empty));
}

static void a_wait_keeps_the_record_that_it_saw(void) {
  with_held_stream(wait_then_record_again);
}

static void an_event_carries_a_result_to_another_stream(void) {
  ecclComm_t first = join();
  ecclComm_t second = join();
  ecclStream_t producer = new_stream();
  ecclStream_t consumer = new_stream();
  ecclEvent_t event = new_event();
  int values[] = {1, 0, 0};
  if (my_rank == 1)
    job_barrier();
  SUCCEEDS(ecclAllReduce(&values[0], &values[1], 1, ecclInt32, ecclSum, first, producer));
  SUCCEEDS(ecclEventRecord(event, producer));
  SUCCEEDS(ecclStreamWaitEvent(consumer, event));
  SUCCEEDS(ecclAllReduce(&values[1], &values[2], 1, ecclInt32, ecclSum, second, consumer));
  if (my_rank == 0) {
    RETURNS(ecclInProgress, ecclStreamSynchronizeFor(consumer, 10));
    job_barrier();
  }
  SUCCEEDS(ecclStreamSynchronize(consumer));
  CHECK_EQUAL(values[2], 4);
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(producer));
  SUCCEEDS(ecclStreamDestroy(consumer));
  leave(first);
  leave(second);
}

static void work_advances_while_the_caller_computes(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call calls[KIND_COUNT];
  struct report report = {0};
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
    calls[kind] = (struct call){.kind = kind, .type = ecclInt32, .count = 70001, .root = 1};
    call_start(&calls[kind], comm, stream);
  }
  SUCCEEDS(ecclStreamAddCallback(stream, fill_report, &report));
  EVENTUALLY(report.position != 0);
  SUCCEEDS(report.result);
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    call_verify(&calls[kind]);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void destroying_a_stream_waits_for_its_work(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE);
  if (my_rank == 1)
    sleep_ms(20);
  call_start(&call, comm, stream);
  SUCCEEDS(ecclStreamDestroy(stream));
  call_verify(&call);
  leave(comm);
}

static void thousands_of_streams(void) {
  enum { STREAMS = 3000 };
  static ecclStream_t streams[STREAMS];
  static int sums[STREAMS];
  ecclComm_t comm = join();
  if (my_rank == 1)
    job_barrier();
  for (int i = 0; i < STREAMS; i++) {
    streams[i] = new_stream();
    sums[i] = i + my_rank;
    SUCCEEDS(ecclAllReduce(&sums[i], &sums[i], 1, ecclInt32, ecclSum, comm, streams[i]));
  }
  if (my_rank == 0)
    job_barrier();
  for (int i = STREAMS - 1; i >= 0; i--) {
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
    CHECK_EQUAL(sums[i], 2 * i + 1);
    SUCCEEDS(ecclStreamDestroy(streams[i]));
  }
  leave(comm);
}

static void an_error_is_reported_until_synchronised(void) {
  ecclComm_t doomed = join();
  ecclComm_t healthy = join();
  ecclStream_t stream = new_stream();
  ecclStream_t waiting = new_stream();
  ecclEvent_t before = new_event();
  ecclEvent_t after = new_event();
  struct report report = {0};
  int never_sent;
  SUCCEEDS(ecclEventRecord(before, stream));
  SUCCEEDS(ecclRecv(&never_sent, 1, ecclInt32, 0, doomed, stream));
  SUCCEEDS(ecclEventRecord(after, stream));
  SUCCEEDS(ecclStreamAddCallback(stream, fill_report, &report));
  SUCCEEDS(ecclStreamWaitEvent(waiting, after));
  SUCCEEDS(ecclCommRevoke(doomed, 0));

  SUCCEEDS(ecclEventSynchronize(before));
  RETURNS(ecclInvalidUsage, ecclEventSynchronize(after));
  RETURNS(ecclInvalidUsage, ecclEventQuery(after));
  EVENTUALLY(ecclStreamQuery(stream) != ecclInProgress);
  RETURNS(ecclInvalidUsage, ecclStreamQuery(stream));
  RETURNS(ecclInvalidUsage, ecclStreamSynchronize(stream));
  CHECK(ecclGetLastError(NULL)[0]);
  RETURNS(ecclInvalidUsage, report.result);
  RETURNS(ecclInvalidUsage, ecclStreamSynchronize(waiting));

  RETURNS(ecclInvalidUsage, ecclBarrier(doomed, stream));
  SUCCEEDS(ecclStreamSynchronize(waiting));
  struct call call = sum_of(5);
  call_start(&call, healthy, stream);
  SUCCEEDS(ecclEventRecord(after, stream));
  SUCCEEDS(ecclEventSynchronize(after));
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);

  SUCCEEDS(ecclEventDestroy(before));
  SUCCEEDS(ecclEventDestroy(after));
  SUCCEEDS(ecclStreamDestroy(stream));
  SUCCEEDS(ecclStreamDestroy(waiting));
  leave(doomed);
  leave(healthy);
}

enum { ROWS = 12 };

/* More calls fail than a stream keeps track of one by one. */
static void fail_to_sum(int rows[ROWS], ecclStream_t stream) {
  ecclComm_t doomed = join();
  if (my_rank == 0) {
    SUCCEEDS(ecclGroupStart());
    for (int i = 0; i < ROWS; i++)
      SUCCEEDS(ecclAllReduce(&rows[i], &rows[i], 1, ecclInt32, ecclSum, doomed, stream));
    SUCCEEDS(ecclGroupEnd());
  }
  SUCCEEDS(ecclCommAbort(doomed));
}

static void the_output_of_a_failed_call_goes_no_further(void) {
  for (int uses_event = 0; uses_event < 2; uses_event++) {
    ecclComm_t healthy = join();
    ecclStream_t streams[] = {new_stream(), new_stream()};
    ecclStream_t stream = streams[uses_event];
    ecclEvent_t event = new_event();
    int values[ROWS + 1] = {[ROWS] = 1};
    fail_to_sum(values, streams[0]);
    SUCCEEDS(ecclEventRecord(event, streams[0]));
    SUCCEEDS(ecclStreamWaitEvent(streams[1], event));

    /* A call on other memory goes on, and so does one on memory that has been written anew. */
    SUCCEEDS(ecclAllReduce(&values[ROWS], &values[0], 1, ecclInt32, ecclSum, healthy, stream));
    SUCCEEDS(ecclAllReduce(&values[0], &values[0], 1, ecclInt32, ecclSum, healthy, stream));
    EVENTUALLY(ecclStreamQuery(stream) != ecclInProgress);
    CHECK_EQUAL(values[0], 4);
    job_barrier();
    int *last = &values[ROWS - 1];
    ecclResult_t result = ecclAllReduce(last, last, 1, ecclInt32, ecclSum, healthy, stream);
    CHECK(result || ecclStreamSynchronize(stream));
    CHECK_CONTAINS(ecclGetLastError(healthy),
                   "rank 0 failed: a call's input is the output of a call");
    for (int i = 0; i < 2; i++)
      SUCCEEDS(ecclStreamDestroy(streams[i]));
    SUCCEEDS(ecclEventDestroy(event));
    leave_together(healthy);
  }
}

/* The second call fails while the first, which writes the same value, is still under way. */
static void a_call_that_fails_early_still_invalidates_its_output(void) {
  ecclComm_t first = join();
  ecclComm_t second = join();
  ecclComm_t third = join();
  ecclStream_t stream = new_stream();
  int value = 1;
  if (my_rank == 0) {
    SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, first, stream));
    SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, second, stream));
    SUCCEEDS(ecclSend(&value, 1, ecclInt32, 1, third, stream));
  }
  SUCCEEDS(ecclCommAbort(second));
  job_barrier();
  if (my_rank == 1) {
    SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, first, NULL));
    RETURNS(ecclRemoteError, ecclRecv(&value, 1, ecclInt32, 0, third, NULL));
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(first);
  leave(third);
}

/* Exchanges a message, after which a short send on an idle stream can go without a job. */
static ecclComm_t join_and_connect(void) {
  ecclComm_t comm = join();
  send_message(SHORT_MESSAGE, 0, 1 - my_rank, 0, comm);
  receive_message(SHORT_MESSAGE, 0, 1 - my_rank, 0, comm);
  return comm;
}

static void a_short_send_on_an_idle_stream_completes_at_once(void) {
  ecclComm_t comm = join_and_connect();
  ecclStream_t sending = new_stream();
  ecclStream_t receiving = new_stream();
  int peer = 1 - my_rank;
  int received[2] = {0};
  SUCCEEDS(ecclRecv(&received[0], 1, ecclInt32, peer, comm, receiving));
  SUCCEEDS(ecclSend(&(int){1}, 1, ecclInt32, peer, comm, sending));
  SUCCEEDS(ecclStreamQuery(sending));
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclRecv(&received[1], 1, ecclInt32, peer, comm, receiving));
  SUCCEEDS(ecclSend(&(int){2}, 1, ecclInt32, peer, comm, sending));
  SUCCEEDS(ecclGroupEnd());
  SUCCEEDS(ecclStreamQuery(sending));
  SUCCEEDS(ecclStreamDestroy(sending));
  SUCCEEDS(ecclStreamDestroy(receiving));
  CHECK_EQUAL(received[0], 1);
  CHECK_EQUAL(received[1], 2);
  leave(comm);
}

/* The first send waits behind a receive that fills its buffer. The second has an idle stream. */
static void a_send_overtakes_neither_its_stream_nor_an_earlier_send(void) {
  ecclComm_t comm = join_and_connect();
  for (int is_grouped = 0; is_grouped < 2; is_grouped++) {
    int values[] = {-1, 2};
    if (my_rank == 0) {
      ecclStream_t streams[] = {new_stream(), new_stream()};
      SUCCEEDS(ecclRecv(&values[0], 1, ecclInt32, 1, comm, streams[0]));
      if (is_grouped)
        SUCCEEDS(ecclGroupStart());
      for (int i = 0; i < 2; i++)
        SUCCEEDS(ecclSend(&values[i], 1, ecclInt32, 1, comm, streams[i]));
      if (is_grouped)
        SUCCEEDS(ecclGroupEnd());
      job_barrier();
      for (int i = 0; i < 2; i++)
        SUCCEEDS(ecclStreamDestroy(streams[i]));
    } else {
      job_barrier();
      SUCCEEDS(ecclSend(&(int){1}, 1, ecclInt32, 0, comm, NULL));
      for (int i = 0; i < 2; i++) {
        SUCCEEDS(ecclRecv(&values[0], 1, ecclInt32, 0, comm, NULL));
        CHECK_EQUAL(values[0], i + 1);
      }
    }
  }
  leave(comm);
}

static void a_send_after_a_failed_call_does_not_carry_its_output(void) {
  ecclComm_t healthy = join_and_connect();
  ecclStream_t stream = new_stream();
  int values[ROWS] = {0};
  fail_to_sum(values, stream);
  if (my_rank == 0) {
    EVENTUALLY(ecclStreamQuery(stream) != ecclInProgress);
    SUCCEEDS(ecclSend(values, 1, ecclInt32, 1, healthy, stream));
    CHECK(ecclStreamSynchronize(stream));
  } else {
    RETURNS(ecclRemoteError, ecclRecv(values, 1, ecclInt32, 0, healthy, NULL));
  }
  CHECK_CONTAINS(ecclGetLastError(healthy), "a call's input is the output of a call that failed");
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(healthy);
}

static void a_group_with_a_refused_call_sends_nothing(void) {
  ecclComm_t comm = join_and_connect();
  ecclComm_t finalized = join();
  ecclStream_t stream = new_stream();
  int peer = 1 - my_rank;
  int value = 1;
  SUCCEEDS(ecclCommFinalize(finalized));
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclSend(&value, 1, ecclInt32, peer, comm, stream));
  SUCCEEDS(ecclSend(&value, 1, ecclInt32, peer, finalized, stream));
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  send_message(SHORT_MESSAGE, 1, peer, 0, comm);
  receive_message(SHORT_MESSAGE, 1, peer, 0, comm);
  SUCCEEDS(ecclStreamDestroy(stream));
  SUCCEEDS(ecclCommDestroy(finalized));
  leave(comm);
}

static void count_success(ecclResult_t result, void *count) {
  *(atomic_int *)count += result == ecclSuccess;
}

static void call_back_from_an_event(ecclStream_t stream) {
  atomic_int calls = 0;
  ecclEvent_t event = new_event();
  SUCCEEDS(ecclEventAddCallback(event, count_success, &calls));
  CHECK_EQUAL(calls, 1);
  SUCCEEDS(ecclEventRecord(event, stream));
  SUCCEEDS(ecclEventAddCallback(event, count_success, &calls));
  SUCCEEDS(ecclEventDestroy(event));
  CHECK_EQUAL(calls, 1);
  release();
  EVENTUALLY(atomic_load(&calls) == 2);
}

static void an_event_calls_back_once_it_is_complete(void) {
  with_held_stream(call_back_from_an_event);
}

/* Prompt waits make the progress thread take short sleeps, and then nothing wakes it. */
static void callbacks_of_awaited_events_all_run(void) {
  enum { CALLS = 500 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  ecclEvent_t event = new_event();
  atomic_int calls = 0;
  for (int i = 0; i < CALLS; i++) {
    SUCCEEDS(ecclBarrier(comm, stream));
    SUCCEEDS(ecclEventRecord(event, stream));
    SUCCEEDS(ecclEventAddCallback(event, count_success, &calls));
    SUCCEEDS(ecclEventSynchronize(event));
  }
  EVENTUALLY(atomic_load(&calls) == CALLS);
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void a_streams_timeout_applies_to_its_calls_alone(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  ecclStream_t hasty = new_stream();
  int never_sent;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  RETURNS(ecclInvalidArgument, ecclStreamSetTimeout(hasty, -1));
  SUCCEEDS(ecclStreamSetTimeout(hasty, 20));
  if (my_rank == 0) {
    SUCCEEDS(ecclGroupStart());
    SUCCEEDS(ecclRecv(&never_sent, 1, ecclInt32, 1, pair, hasty));
    SUCCEEDS(ecclStreamSetTimeout(hasty, ECCL_CONFIG_UNDEF_INT));
    SUCCEEDS(ecclGroupEnd());
    RETURNS(ecclTimeout, ecclStreamSynchronize(hasty));
  }
  SUCCEEDS(ecclBarrier(comm, NULL));
  SUCCEEDS(ecclStreamDestroy(hasty));
  leave(comm);
}

static void waiting_for_an_event_without_a_stream_blocks(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  ecclEvent_t event = new_event();
  struct call call = sum_of(MIB);
  call_start(&call, comm, stream);
  SUCCEEDS(ecclEventRecord(event, stream));
  SUCCEEDS(ecclStreamWaitEvent(NULL, event));
  call_verify(&call);
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void create_in_a_callback(ecclResult_t result, void *outcome) {
  SUCCEEDS(result);
  ecclComm_t comm;
  *(ecclResult_t *)outcome = ecclCommInitFromEnv(&comm, NULL);
}

static void a_callback_cannot_create_a_communicator(void) {
  ecclStream_t stream = new_stream();
  ecclResult_t outcome = ecclSuccess;
  SUCCEEDS(ecclStreamAddCallback(stream, create_in_a_callback, &outcome));
  SUCCEEDS(ecclStreamDestroy(stream));
  RETURNS(ecclInvalidUsage, outcome);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(idle_streams_and_events_are_complete, .ranks = 1),
      CASE(operations_run_in_order, .ranks = 3, .everywhere = true),
      CASE(timed_waits_cancel_nothing, .ranks = 2, .everywhere = true),
      CASE(callbacks_run_in_order_on_a_library_thread, .ranks = 2),
      CASE(a_wait_keeps_the_record_that_it_saw, .ranks = 2),
      CASE(an_event_carries_a_result_to_another_stream, .ranks = 2),
      CASE(work_advances_while_the_caller_computes, .ranks = 3, .everywhere = true),
      CASE(destroying_a_stream_waits_for_its_work, .ranks = 2),
      CASE(thousands_of_streams, .ranks = 2, .everywhere = true),
      CASE(an_error_is_reported_until_synchronised, .ranks = 1),
      CASE(the_output_of_a_failed_call_goes_no_further, .ranks = 2),
      CASE(a_call_that_fails_early_still_invalidates_its_output, .ranks = 2),
      CASE(a_short_send_on_an_idle_stream_completes_at_once, .ranks = 2),
      CASE(a_send_overtakes_neither_its_stream_nor_an_earlier_send, .ranks = 2, .everywhere = true),
      CASE(a_send_after_a_failed_call_does_not_carry_its_output, .ranks = 2),
      CASE(a_group_with_a_refused_call_sends_nothing, .ranks = 2),
      CASE(an_event_calls_back_once_it_is_complete, .ranks = 2),
      CASE(callbacks_of_awaited_events_all_run, .ranks = 2),
      CASE(a_streams_timeout_applies_to_its_calls_alone, .ranks = 2),
      CASE(waiting_for_an_event_without_a_stream_blocks, .ranks = 2),
      CASE(a_callback_cannot_create_a_communicator, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
