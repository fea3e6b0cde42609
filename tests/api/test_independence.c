/* A receiver that is late on one communicator or stream delays no other communicator or stream. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

/* Far more than any buffer between two ranks holds. */
enum { BACKLOG_MESSAGES = SANITIZED ? 2000 : 8000, BACKLOG_COUNT = 256, LONG_COUNT = 2000003 };

static void run_short_and_long_calls(ecclComm_t comm) {
  exercise(comm);
  call_run(sum_of(LONG_MESSAGE), comm);
}

static void unread_collective_holds_up_no_other_communicator(void) {
  ecclComm_t late = join();
  ecclComm_t busy = join();
  ecclStream_t stream = new_stream();
  struct call call = {.kind = BROADCAST, .type = ecclInt32, .count = LONG_COUNT};
  if (my_rank == 0)
    call_start(&call, late, stream);
  run_short_and_long_calls(busy);
  if (my_rank != 0)
    call_start(&call, late, stream);
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(late);
  leave(busy);
}

static void unread_messages_hold_up_no_other_communicator(void) {
  ecclComm_t late = join();
  ecclComm_t busy;
  SUCCEEDS(ecclCommSplit(late, 0, 0, &busy, NULL));
  ecclStream_t stream = new_stream();
  int *message = new_message(BACKLOG_COUNT, 1);
  for (int i = 0; my_rank == 0 && i < BACKLOG_MESSAGES; i++)
    SUCCEEDS(ecclSend(message, BACKLOG_COUNT, ecclInt32, 1, late, stream));
  run_short_and_long_calls(busy);
  for (int i = 0; my_rank == 1 && i < BACKLOG_MESSAGES; i++)
    receive_message(BACKLOG_COUNT, 1, 0, 0, late);
  SUCCEEDS(ecclStreamSynchronize(stream));
  free(message);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(busy);
  leave(late);
}

static void run_beside_unread_messages(int messages, size_t count) {
  enum { LATE_TAG = 8 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int *message = new_message(count, 1);
  for (int i = 0; my_rank == 0 && i < messages; i++)
    SUCCEEDS(ecclSendTagged(message, count, ecclInt32, 1, LATE_TAG, comm, stream));
  run_short_and_long_calls(comm);
  for (int i = 0; my_rank == 1 && i < messages; i++)
    receive_message(count, 1, 0, LATE_TAG, comm);
  SUCCEEDS(ecclStreamSynchronize(stream));
  free(message);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void an_unread_long_message_holds_up_no_other_stream(void) {
  run_beside_unread_messages(1, LONG_COUNT);
}

static void unread_short_messages_hold_up_no_other_stream(void) {
  run_beside_unread_messages(BACKLOG_MESSAGES, BACKLOG_COUNT);
}

static void unread_collective_holds_up_no_message_or_pair(void) {
  ecclComm_t comm = join();
  ecclComm_t pair;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  ecclStream_t stream = new_stream();
  struct call call = {.kind = BROADCAST, .type = ecclInt32, .count = LONG_COUNT};
  if (my_rank == 0)
    call_start(&call, comm, stream);
  call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = LONG_MESSAGE, .root = 1}, comm);
  run_short_and_long_calls(pair);
  if (my_rank == 1)
    call_start(&call, comm, stream);
  SUCCEEDS(ecclStreamSynchronize(stream));
  call_verify(&call);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void communicators_on_separate_streams_may_go_in_any_order(void) {
  enum { COMMS = 3 };
  ecclComm_t comms[COMMS];
  ecclStream_t streams[COMMS];
  struct call calls[COMMS];
  for (int i = 0; i < COMMS; i++)
    comms[i] = join();
  for (int turn = 0; turn < COMMS; turn++) {
    int i = (my_rank + turn) % COMMS;
    streams[i] = new_stream();
    calls[i] = sum_of(LONG_MESSAGE + i);
    call_start(&calls[i], comms[i], streams[i]);
  }
  for (int turn = 0; turn < COMMS; turn++) {
    int i = (my_rank + turn) % COMMS;
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
    call_verify(&calls[i]);
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    leave(comms[i]);
  }
}

static void a_finished_call_needs_no_more_help_from_its_rank(void) {
  ecclComm_t comm = join();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
    call_run((struct call){.kind = kind, .type = ecclInt32, .count = 100003, .root = 1}, comm);
    /* The first rank to finish waits here, outside the library, for all the other ranks. */
    job_barrier();
  }
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(unread_collective_holds_up_no_other_communicator, .ranks = 3, .everywhere = true),
      CASE(unread_messages_hold_up_no_other_communicator, .ranks = 2, .everywhere = true),
      CASE(an_unread_long_message_holds_up_no_other_stream, .ranks = 2, .everywhere = true),
      CASE(unread_short_messages_hold_up_no_other_stream, .ranks = 2, .everywhere = true),
      CASE(unread_collective_holds_up_no_message_or_pair, .ranks = 2, .everywhere = true),
      CASE(communicators_on_separate_streams_may_go_in_any_order, .ranks = 3, .everywhere = true),
      CASE(a_finished_call_needs_no_more_help_from_its_rank, .ranks = 3, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
