/* Cases that need the strict layer (strict/controls.h) to observe libfabric's use or to inject a
 * fault. */
#include "strict/find.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "transport/ofi/channel.h"

#define LONG_BYTES (LONG_MESSAGE * sizeof(int))

static struct strict_controls *strict;

static void pass_message(int *message, size_t count, ecclComm_t comm) {
  SUCCEEDS(my_rank ? ecclRecv(message, count, ecclInt32, 0, comm, NULL)
                   : ecclSend(message, count, ecclInt32, 1, comm, NULL));
}

static void messages_are_injected_sent_written_or_read(void) {
  ecclComm_t comm = join();
  int *message = new_message(LONG_MESSAGE, my_rank);
  size_t sent = strict->bytes_sent;
  size_t written = strict->bytes_written;
  for (int i = 0; i < 8; i++)
    pass_message(message, 1, comm);
  CHECK(my_rank == 1 || strict->injects >= 4);
  pass_message(message, 200, comm);
  CHECK(my_rank == 1 || strict->bytes_sent - sent > 200 * sizeof(int));
  pass_message(message, KIB, comm);
  CHECK(my_rank == 1 || strict->bytes_written - written > KIB * sizeof(int));
  CHECK_EQUAL(strict->bytes_read, 0);
  CHECK_EQUAL(strict->endpoints, 1);
  pass_message(message, LONG_MESSAGE, comm);
  CHECK(strict->bytes_sent + strict->bytes_written < 16 * KIB);
  CHECK_EQUAL(strict->bytes_read, my_rank ? LONG_BYTES : 0);
  consume_message(message, LONG_MESSAGE, 0);
  leave(comm);
  CHECK_EQUAL(strict->open_registrations, 0);
}

static int registrations_for_messages(int *message, int times, ecclComm_t comm) {
  int before = strict->registrations;
  for (int i = 0; i < times; i++)
    pass_message(message + i, LONG_MESSAGE / 4, comm);
  return strict->registrations - before;
}

static void a_registration_is_kept_across_calls(void) {
  ecclComm_t comm = join();
  int *message = new_message(LONG_MESSAGE, 0);
  registrations_for_messages(message, 1, comm);
  int open = strict->open_registrations;
  /* A sender registers again if its receive was not yet waiting. */
  int made = registrations_for_messages(message, 3, comm);
  CHECK(made >= 3 && made <= (my_rank == 0 ? 6 : 3));
  CHECK_EQUAL(strict->open_registrations, open);
  void *handle = NULL;
  SUCCEEDS(ecclCommRegister(comm, message, LONG_BYTES, &handle));
  registrations_for_messages(message, 1, comm);
  CHECK_EQUAL(registrations_for_messages(message, 3, comm), 0);
  SUCCEEDS(ecclCommDeregister(comm, handle));
  CHECK_EQUAL(strict->open_registrations, open);
  consume_message(message, LONG_MESSAGE, 0);
  leave(comm);
}

/* Rank 1 has the fault. It is receiving a long message from rank 0. */
static void expect_failure(enum strict_fault fault, ecclResult_t expected, const char *words) {
  ecclComm_t comm = join();
  int *message = new_message(LONG_MESSAGE, 0);
  SUCCEEDS(ecclBarrier(comm, NULL));
  job_barrier();
  if (my_rank == 1) {
    strict->fault = fault;
    RETURNS(expected, ecclRecv(message, LONG_MESSAGE, ecclInt32, 0, comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(comm), words);
  } else {
    RETURNS(ecclRemoteError, ecclSend(message, LONG_MESSAGE, ecclInt32, 1, comm, NULL));
    CHECK_CONTAINS(ecclGetLastError(comm), "rank 1");
  }
  leave_together(comm);
  free(message);
}

static void a_failed_send_is_a_broken_connection(void) {
  expect_failure(STRICT_FAIL_SENDS, ecclRemoteError, "connection broke");
}

/* Each rank in turn has the fault. It may also keep the pools from growing. */
static void expect_copy(enum strict_fault fault) {
  for (int faulty = 0; faulty < 2; faulty++) {
    ecclComm_t comm = join();
    size_t read = strict->bytes_read;
    strict->fault = my_rank == faulty ? fault : STRICT_NO_FAULT;
    for (int i = 0; i < 3; i++) {
      int *message = new_message(LONG_MESSAGE + i, my_rank ? -1 : i);
      void *handle = NULL;
      SUCCEEDS(ecclCommRegister(comm, message, i == 2 ? LONG_BYTES : 0, &handle));
      pass_message(message, LONG_MESSAGE + i, comm);
      SUCCEEDS(ecclCommDeregister(comm, handle));
      consume_message(message, LONG_MESSAGE + i, i);
    }
    CHECK(strict->bytes_read == read || (faulty == 0 && fault != STRICT_FAIL_REGISTRATIONS));
    call_run(sum_of(LONG_MESSAGE), comm);
    strict->fault = STRICT_NO_FAULT;
    leave_together(comm);
  }
}

static void a_failed_read_falls_back_to_copying(void) {
  expect_copy(STRICT_FAIL_READS);
}

static void a_refused_read_falls_back_to_copying(void) {
  expect_copy(STRICT_REFUSE_READS);
}

static void a_failed_registration_falls_back_to_copying(void) {
  expect_copy(STRICT_FAIL_REGISTRATIONS);
}

static void without_a_second_endpoint_messages_are_copied(void) {
  expect_copy(STRICT_FAIL_ENDPOINTS);
}

static void a_provider_that_caches_gets_no_user_memory(void) {
  strict->caches_registrations = true;
  ecclComm_t comm = join();
  int *message = new_message(LONG_MESSAGE, my_rank);
  void *handle = NULL;
  SUCCEEDS(ecclCommRegister(comm, message, LONG_BYTES, &handle));
  pass_message(message, LONG_MESSAGE, comm);
  CHECK_EQUAL(strict->bytes_read, 0);
  CHECK(my_rank == 1 || strict->bytes_written > LONG_BYTES);
  SUCCEEDS(ecclCommDeregister(comm, handle));
  consume_message(message, LONG_MESSAGE, 0);
  leave(comm);
}

static void writes_work_without_completion_data(void) {
  strict->lacks_write_data = true;
  ecclComm_t comm = join();
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
  CHECK(strict->bytes_written > LONG_BYTES / 2);
  leave(comm);
}

static void *release_later(void *unused) {
  sleep_ms(300);
  strict->fault = STRICT_NO_FAULT;
  return unused;
}

static pthread_t hold_for_a_while(enum strict_fault fault) {
  strict->fault = fault;
  return start_thread(release_later, NULL);
}

static void a_sent_message_outlives_its_sender(void) {
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == 1) {
    pthread_detach(hold_for_a_while(STRICT_HOLD_ALL));
    send_message(1, 7, 0, 0, comm);
    die();
  }
  receive_message(1, 7, 1, 0, comm);
  SUCCEEDS(ecclCommAbort(comm));
}

/* Rank 2's message stays in rank 0's provider until after rank 2 has said that it left. Rank 0 has
 * used the connection only in another communicator. */
static void leaving_does_not_overtake_the_last_message(void) {
  ecclComm_t other = join();
  exercise(other);
  call_run((struct call){.kind = ALL_TO_ALL, .type = ecclInt32, .count = 1}, other);
  ecclComm_t comm = join();
  if (my_rank == 0) {
    pthread_t thread = hold_for_a_while(STRICT_HOLD_ARRIVALS);
    job_barrier();
    receive_message(1, 7, 2, 0, comm);
    await_thread(thread);
  } else {
    job_barrier();
  }
  if (my_rank == 2)
    send_message(1, 7, 0, 0, comm);
  leave(comm);
  leave(other);
}

/* Many short frames that nobody reads must not use up the buffers of those that follow. */
static void unread_frames_leave_buffers_for_others(void) {
  enum { MESSAGES = 600 };
  ecclComm_t unread = join();
  ecclComm_t comm = join();
  for (int i = 0; my_rank == 0 && i < MESSAGES; i++)
    send_message(i % 7 ? 1 : 256, i, 1, 0, unread);
  call_run(sum_of(LONG_MESSAGE), comm);
  CHECK(my_rank == 0 || strict->pinned_bytes < 16 * MIB);
  for (int i = 0; my_rank == 1 && i < MESSAGES; i++)
    receive_message(i % 7 ? 1 : 256, i, 0, 0, unread);
  leave(comm);
  leave(unread);
}

static void an_overrun_queue_is_reported(void) {
  expect_failure(STRICT_OVERRUN_QUEUE, ecclSystemError, "cannot read completions");
}

static void unmapped_memory_cannot_be_registered(void) {
  ecclComm_t comm = join();
  void *handle = &handle;
  RETURNS(ecclSystemError, ecclCommRegister(comm, (void *)8, KIB, &handle));
  CHECK_CONTAINS(ecclGetLastError(comm), "cannot register memory");
  CHECK(!handle);
  call_run(sum_of(5), comm);
  leave(comm);
}

static void messages_without_a_cookie_are_dropped(void) {
  strict->fault = STRICT_ADD_FORGERY;
  ecclComm_t comm = join();
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
  leave(comm);
}

static void malformed_messages_are_errors(void) {
  /* The top bytes of a sequence number and of a packet's length, its kind and its channel kind. */
  static const size_t offsets[] = {offsetof(struct message_header, sequence) + 3,
                                   offsetof(struct message_header, packet.bytes) + 3,
                                   offsetof(struct message_header, packet.kind),
                                   offsetof(struct message_header, packet.channel_kind)};
  const size_t bytes = 64 * KIB;
  char *buffer = allocate(bytes);
  for (size_t i = 0; i < LENGTH(offsets); i++) {
    describe("offset %zu", offsets[i]);
    strict->fault = STRICT_NO_FAULT;
    ecclComm_t comm = join();
    job_barrier();
    strict->corrupt_offset = (int)offsets[i];
    strict->fault = my_rank == 0 ? STRICT_CORRUPT_BYTE : STRICT_NO_FAULT;
    memset(buffer, my_rank, bytes);
    ecclBroadcast(buffer, buffer, bytes, ecclUint8, 0, comm, NULL);
    CHECK(ecclBarrier(comm, NULL) != ecclSuccess);
    CHECK_CONTAINS(ecclGetLastError(comm), my_rank ? "rank 0" : "rank 1");
    CHECK(all_bytes_are(buffer, bytes, my_rank));
    leave_together(comm);
  }
  free(buffer);
}

/* Stopping one read also stops the other communicator's read, which must then start again. */
static void an_abort_stops_its_read_and_no_other(void) {
  ecclComm_t comms[] = {join(), join()};
  ecclStream_t streams[] = {new_stream(), new_stream()};
  int *messages[2];
  strict->fault = STRICT_HOLD_READS;
  for (int i = 0; i < 2; i++) {
    messages[i] = new_message(LONG_MESSAGE, my_rank);
    SUCCEEDS(my_rank ? ecclRecv(messages[i], LONG_MESSAGE, ecclInt32, 0, comms[i], streams[i])
                     : ecclSend(messages[i], LONG_MESSAGE, ecclInt32, 1, comms[i], streams[i]));
  }
  EVENTUALLY(my_rank == 0 || strict->reads_held == 2);
  job_barrier();
  SUCCEEDS(ecclCommAbort(comms[0]));
  strict->fault = STRICT_NO_FAULT;
  ecclStreamSynchronize(streams[0]);
  SUCCEEDS(ecclStreamSynchronize(streams[1]));
  for (int i = 0; i < 2; i++) {
    consume_message(messages[i], LONG_MESSAGE, i ? 0 : my_rank);
    SUCCEEDS(ecclStreamDestroy(streams[i]));
  }
  leave(comms[1]);
}

int main(int argc, char **argv) {
  strict = strict_find();
  strict->has_reliable_reads = true;
  static const struct test_case cases[] = {
      CASE(messages_are_injected_sent_written_or_read, .ranks = 2, .everywhere = true),
      CASE(a_registration_is_kept_across_calls, .ranks = 2, .everywhere = true),
      CASE(a_failed_send_is_a_broken_connection, .ranks = 2, .everywhere = true),
      CASE(a_failed_read_falls_back_to_copying, .ranks = 2, .everywhere = true),
      CASE(a_refused_read_falls_back_to_copying, .ranks = 2, .everywhere = true),
      CASE(a_failed_registration_falls_back_to_copying, .ranks = 2, .everywhere = true),
      CASE(without_a_second_endpoint_messages_are_copied, .ranks = 2, .everywhere = true),
      CASE(a_provider_that_caches_gets_no_user_memory, .ranks = 2, .everywhere = true),
      CASE(writes_work_without_completion_data, .ranks = 2, .everywhere = true),
      CASE(a_sent_message_outlives_its_sender, .ranks = 2, .everywhere = true),
      CASE(leaving_does_not_overtake_the_last_message, .ranks = 4, .everywhere = true),
      CASE(unread_frames_leave_buffers_for_others, .ranks = 2, .everywhere = true),
      CASE(an_overrun_queue_is_reported, .ranks = 2, .everywhere = true),
      CASE(unmapped_memory_cannot_be_registered, .ranks = 2, .everywhere = true),
      CASE(messages_without_a_cookie_are_dropped, .ranks = 2, .everywhere = true),
      CASE(malformed_messages_are_errors, .ranks = 2, .everywhere = true),
      CASE(an_abort_stops_its_read_and_no_other, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
