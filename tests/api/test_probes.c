/* Probes, cancelled receives, and ECCL_NO_PEER. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

static void check_status(ecclStatus_t status, int source, int tag, size_t count) {
  CHECK_EQUAL(status.source, source);
  CHECK_EQUAL(status.tag, tag);
  CHECK_EQUAL(status.count, count);
}

static void check_no_message(ecclStatus_t status) {
  check_status(status, ECCL_NO_PEER, ECCL_ANY_TAG, 0);
}

static void send_to_0(size_t count, int tag, ecclComm_t comm) {
  int *message = new_message(count, tag);
  SUCCEEDS(ecclSendTagged(message, count, ecclInt32, 0, tag, comm, NULL));
  free(message);
}

static void receive_probed(ecclStatus_t status, ecclComm_t comm) {
  int *message = new_message(status.count, -1);
  SUCCEEDS(ecclRecvTagged(message, status.count, ecclInt32, status.source, status.tag, NULL, comm,
                          NULL));
  consume_message(message, status.count, status.tag);
}

static ecclResult_t poll_for(int peer, int tag, ecclStatus_t *status, ecclComm_t comm) {
  ecclResult_t result = ecclInProgress;
  EVENTUALLY((result = ecclTryProbe(peer, tag, status, comm)) != ecclInProgress);
  return result;
}

static void messages_of_unknown_length_are_received(void) {
  static const size_t counts[] = {0, 1, 5000, LONG_MESSAGE};
  ecclComm_t comm = join();
  for (size_t i = 0; my_rank > 0 && i < LENGTH(counts); i++)
    send_to_0(counts[i], (int)i, comm);
  int next_tags[MAX_RANKS] = {0};
  for (size_t i = 0; my_rank == 0 && i < LENGTH(counts) * (rank_count - 1); i++) {
    ecclStatus_t status;
    ecclStatus_t again;
    SUCCEEDS((i % 2 ? poll_for : ecclProbe)(ECCL_ANY_SOURCE, ECCL_ANY_TAG, &status, comm));
    int tag = next_tags[status.source]++;
    check_status(status, status.source, tag, counts[tag]);
    SUCCEEDS(ecclTryProbe(status.source, tag, &again, comm));
    check_status(again, status.source, tag, counts[tag]);
    receive_probed(status, comm);
  }
  leave_together(comm);
}

static void a_probe_sees_only_what_a_receive_would_get(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  ecclStatus_t status = {.count = 77};
  int taken[3];
  if (my_rank == 0) {
    RETURNS(ecclInProgress, ecclTryProbe(1, ECCL_ANY_TAG, &status, comm));
    CHECK_EQUAL(status.count, 77);
    SUCCEEDS(ecclRecvTagged(taken, 3, ecclInt32, 1, 5, NULL, comm, stream));
  }
  job_barrier();
  if (my_rank == 2)
    send_to_0(9, 5, comm);
  job_barrier();
  if (my_rank == 1) {
    send_to_0(3, 5, comm);
    send_to_0(4, 6, comm);
    send_to_0(5, 5, comm);
  } else if (my_rank == 0) {
    SUCCEEDS(ecclProbe(1, 5, &status, comm));
    check_status(status, 1, 5, 5);
    ecclComm_t pair;
    SUCCEEDS(ecclCommPair(comm, 2, &pair));
    SUCCEEDS(ecclProbe(ECCL_ANY_SOURCE, 5, &status, pair));
    check_status(status, 1, 5, 9);
    SUCCEEDS(ecclProbe(1, ECCL_ANY_TAG, NULL, comm));
    RETURNS(ecclInProgress, ecclTryProbe(2, 6, NULL, comm));
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

static void one_try_finds_a_message_behind_many_others(void) {
  enum { OTHERS = 50 };
  ecclComm_t comm = join();
  ecclStatus_t status;
  if (my_rank == 1)
    send_to_0(1, 0, comm);
  else
    receive_probed((ecclStatus_t){.source = 1, .count = 1}, comm);
  job_barrier();
  for (int i = 0; my_rank == 1 && i <= OTHERS; i++)
    send_to_0(1, i == OTHERS, comm);
  job_barrier();
  if (my_rank == 0) {
    SUCCEEDS(ecclTryProbe(1, 1, &status, comm));
    check_status(status, 1, 1, 1);
  }
  leave_together(comm);
}

static void a_probe_times_out(void) {
  set_variable("ECCL_TIMEOUT", "900ms");
  ecclComm_t comm = join();
  if (my_rank == 0) {
    RETURNS(ecclTimeout, ecclProbe(1, 3, NULL, comm));
    CHECK_CONTAINS(ecclGetLastError(comm), "probe(peer=1, tag=3): timed out after ");
  }
  leave_together(comm);
}

static void probes_find_the_last_message_of_a_rank_and_then_fail(void) {
  ecclComm_t comm = join();
  ecclStatus_t status;
  if (my_rank == 1) {
    send_to_0(4, 2, comm);
    leave(comm);
  }
  job_barrier();
  if (my_rank == 1)
    return;
  SUCCEEDS(ecclProbe(1, 2, &status, comm));
  RETURNS(ecclRemoteError, poll_for(1, 3, NULL, comm));
  receive_probed(status, comm);
  RETURNS(ecclRemoteError, ecclProbe(ECCL_ANY_SOURCE, 2, NULL, comm));
  leave(comm);
}

static void a_probe_learns_of_a_death(void) {
  ecclComm_t comm = join();
  job_barrier();
  if (my_rank == 2)
    die();
  RETURNS(ecclRemoteError, ecclProbe(my_rank ? ECCL_ANY_SOURCE : 2, 0, NULL, comm));
  CHECK_CONTAINS(ecclGetLastError(comm), "rank 2");
  SUCCEEDS(ecclCommAbort(comm));
}

static int cancel(int peer, int tag, ecclComm_t comm) {
  int count = -1;
  SUCCEEDS(ecclCancelRecvs(peer, tag, &count, comm));
  return count;
}

static void only_the_named_receives_are_cancelled(void) {
  ecclComm_t comm = join();
  ecclStream_t streams[] = {new_stream(), new_stream()};
  ecclStatus_t statuses[3];
  int values[] = {-1, -1, -1, -1};
  if (my_rank == 0) {
    SUCCEEDS(ecclRecvTagged(&values[0], 1, ecclInt32, 1, 7, &statuses[0], comm, streams[0]));
    SUCCEEDS(ecclRecvTagged(&values[1], 1, ecclInt32, 1, 7, &statuses[1], comm, streams[0]));
    SUCCEEDS(ecclRecvTagged(&values[2], 1, ecclInt32, 1, 7, NULL, comm, streams[1]));
    SUCCEEDS(ecclRecvTagged(&values[3], 1, ecclInt32, ECCL_ANY_SOURCE, 7, &statuses[2], comm,
                            streams[1]));
    CHECK_EQUAL(cancel(1, ECCL_ANY_TAG, comm), 0);
    CHECK_EQUAL(cancel(1, 7, comm), 2);
    CHECK_EQUAL(cancel(1, 7, comm), 0);
    SUCCEEDS(ecclStreamSynchronize(streams[0]));
    check_no_message(statuses[0]);
    check_no_message(statuses[1]);
  }
  job_barrier();
  for (int i = 0; my_rank == 1 && i < 2; i++)
    SUCCEEDS(ecclSendTagged(&i, 1, ecclInt32, 0, 7, comm, NULL));
  if (my_rank == 0) {
    SUCCEEDS(ecclStreamSynchronize(streams[1]));
    check_status(statuses[2], 1, 7, 1);
    CHECK(memcmp(values, (int[]){-1, -1, 0, 1}, sizeof values) == 0);
  }
  SUCCEEDS(ecclStreamDestroy(streams[0]));
  SUCCEEDS(ecclStreamDestroy(streams[1]));
  leave_together(comm);
}

static void *listen_once(void *comm) {
  int value;
  ecclStatus_t status;
  SUCCEEDS(
      ecclRecvTagged(&value, 1, ecclInt32, ECCL_ANY_SOURCE, ECCL_ANY_TAG, &status, comm, NULL));
  check_no_message(status);
  return NULL;
}

static void a_listening_thread_is_released(void) {
  ecclComm_t comm = join();
  for (int delay_ms = 0; delay_ms < 100; delay_ms = 4 * delay_ms + 1) {
    pthread_t listener = start_thread(listen_once, comm);
    sleep_ms(delay_ms);
    EVENTUALLY(cancel(ECCL_ANY_SOURCE, ECCL_ANY_TAG, comm));
    await_thread(listener);
  }
  exercise(comm);
  leave(comm);
}

/* Each receive is either cancelled or gets the next message, and no message is lost. */
static void cancelling_races_with_messages(void) {
  enum { MESSAGES = 200 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  for (int next = 0; next < MESSAGES; next++) {
    size_t count = next % 8 ? 1 : 20000;
    int *message = new_message(count, my_rank ? next : -1);
    ecclStatus_t status = {.source = my_rank ? 1 : ECCL_NO_PEER};
    if (my_rank)
      SUCCEEDS(ecclSendTagged(message, count, ecclInt32, 0, 0, comm, NULL));
    for (int attempt = 0; status.source == ECCL_NO_PEER; attempt++) {
      SUCCEEDS(ecclRecvTagged(message, count, ecclInt32, 1, 0, &status, comm, stream));
      if (attempt % 2)
        ecclStreamSynchronizeFor(stream, 0);
      int cancelled = cancel(1, 0, comm);
      SUCCEEDS(ecclStreamSynchronize(stream));
      CHECK_EQUAL(cancelled, status.source == ECCL_NO_PEER);
    }
    consume_message(message, count, next);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

static void the_edges_of_a_grid_have_no_peer(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int left = my_rank > 0 ? my_rank - 1 : ECCL_NO_PEER;
  int right = my_rank + 1 < rank_count ? my_rank + 1 : ECCL_NO_PEER;
  for (int round = 0; round < 2; round++) {
    int halo[] = {ECCL_NO_PEER, ECCL_NO_PEER};
    ecclStatus_t status;
    ecclStream_t used = round ? stream : NULL;
    SUCCEEDS(ecclGroupStart());
    SUCCEEDS(ecclRecv(&halo[0], 1, ecclInt32, left, comm, used));
    SUCCEEDS(ecclRecvTagged(&halo[1], 1, ecclInt32, right, 0, &status, comm, used));
    SUCCEEDS(ecclSend(&my_rank, 1, ecclInt32, left, comm, used));
    SUCCEEDS(ecclSendTagged(&my_rank, 1, ecclInt32, right, 0, comm, used));
    SUCCEEDS(ecclGroupEnd());
    SUCCEEDS(ecclStreamSynchronize(stream));
    CHECK(halo[0] == left && halo[1] == right);
    check_status(status, right, right < 0 ? ECCL_ANY_TAG : 0, right >= 0);
  }
  ecclStatus_t status;
  SUCCEEDS(ecclRecvTagged(NULL, 9, ecclInt32, ECCL_NO_PEER, 1, &status, comm, NULL));
  check_no_message(status);
  SUCCEEDS(ecclTryProbe(ECCL_NO_PEER, 1, &status, comm));
  check_no_message(status);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void bad_arguments_are_named(void) {
  ecclComm_t comm = join();
  RETURNS(ecclInvalidArgument, ecclProbe(1, 0, NULL, comm));
  CHECK_CONTAINS(ecclGetLastError(comm), "peer 1 is not one of the 1 ranks");
  RETURNS(ecclInvalidArgument, ecclCancelRecvs(0, -5, NULL, comm));
  CHECK_CONTAINS(ecclGetLastError(comm), "tag -5");
  RETURNS(ecclInvalidArgument, ecclTryProbe(0, 0, NULL, NULL));
  SUCCEEDS(ecclGroupStart());
  RETURNS(ecclInvalidUsage, ecclProbe(0, 0, NULL, comm));
  RETURNS(ecclInvalidUsage, ecclGroupEnd());
  CHECK_CONTAINS(ecclGetLastError(NULL), "cannot be in a group");
  exercise(comm);
  leave(comm);
}

static void a_timeout_says_what_is_queued_behind_what(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int value = 0;
  SUCCEEDS(ecclCommSetTimeout(comm, 500));
  job_barrier();
  SUCCEEDS(ecclRecv(&value, 1, ecclInt32, 1 - my_rank, comm, stream));
  SUCCEEDS(ecclSend(&my_rank, 1, ecclInt32, 1 - my_rank, comm, stream));
  RETURNS(ecclTimeout, ecclStreamSynchronize(stream));
  CHECK_CONTAINS(ecclGetLastError(comm), ", tag=0), which is queued on a stream behind recv(");
  CHECK_CONTAINS(ecclGetLastError(comm), "; this rank's send(count=1, int32, peer=");
  CHECK_CONTAINS(ecclGetLastError(comm), "queued behind this call on one stream");
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(messages_of_unknown_length_are_received, .ranks = 4, .everywhere = true),
      CASE(a_probe_sees_only_what_a_receive_would_get, .ranks = 3, .everywhere = true),
      CASE(one_try_finds_a_message_behind_many_others, .ranks = 2),
      CASE(a_probe_times_out, .ranks = 2),
      CASE(probes_find_the_last_message_of_a_rank_and_then_fail, .ranks = 2, .everywhere = true),
      CASE(a_probe_learns_of_a_death, .ranks = 3, .everywhere = true),
      CASE(only_the_named_receives_are_cancelled, .ranks = 2, .everywhere = true),
      CASE(a_listening_thread_is_released, .ranks = 2, .everywhere = true),
      CASE(cancelling_races_with_messages, .ranks = 2, .everywhere = true),
      CASE(the_edges_of_a_grid_have_no_peer, .ranks = 3, .everywhere = true),
      CASE(bad_arguments_are_named, .ranks = 1),
      CASE(a_timeout_says_what_is_queued_behind_what, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
