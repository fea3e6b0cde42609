/* Send and receive: which message matches which receive. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/random.h"

static const size_t lengths[] = {SHORT_MESSAGE, LONG_MESSAGE};

static void tags_are_received_out_of_order(void) {
  static const int tags[] = {0, 7, INT_MAX, 1};
  static const int arrival_order[] = {2, 3, 1, 0};
  ecclComm_t comm = join();
  for (size_t k = 0; k < LENGTH(lengths); k++) {
    if (my_rank == 1) {
      for (size_t i = 0; i < LENGTH(tags); i++) {
        int label = arrival_order[i];
        CHECK_EQUAL(receive_message(lengths[k], label, 0, tags[label], comm).tag, tags[label]);
      }
      continue;
    }
    int *messages[LENGTH(tags)];
    SUCCEEDS(ecclGroupStart());
    for (size_t i = 0; i < LENGTH(tags); i++) {
      messages[i] = new_message(lengths[k], (int)i);
      SUCCEEDS(ecclSendTagged(messages[i], lengths[k], ecclInt32, 1, tags[i], comm, NULL));
    }
    SUCCEEDS(ecclGroupEnd());
    for (size_t i = 0; i < LENGTH(tags); i++)
      consume_message(messages[i], lengths[k], (int)i);
  }
  leave(comm);
}

static void untagged_calls_use_tag_0(void) {
  ecclComm_t comm = join();
  int *message = new_message(SHORT_MESSAGE, my_rank);
  if (my_rank == 0) {
    SUCCEEDS(ecclSend(message, SHORT_MESSAGE, ecclInt32, 1, comm, NULL));
    send_message(SHORT_MESSAGE, 5, 1, 5, comm);
    send_message(SHORT_MESSAGE, 0, 1, 0, comm);
  } else {
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 0, 0, ECCL_ANY_TAG, comm).tag, 0);
    SUCCEEDS(ecclRecv(message, SHORT_MESSAGE, ecclInt32, 0, comm, NULL));
    receive_message(SHORT_MESSAGE, 5, 0, 5, comm);
  }
  consume_message(message, SHORT_MESSAGE, 0);
  leave(comm);
}

static void any_source_receives_each_ranks_messages_in_order(void) {
  enum { ROUNDS = 6, FIRST_TAG = 10 };
  ecclComm_t comm = join();
  for (int round = 0; my_rank != 0 && round < ROUNDS; round++)
    send_message(lengths[round % 2] + my_rank, my_rank * ROUNDS + round, 0, FIRST_TAG + my_rank,
                 comm);

  int rounds_heard[MAX_RANKS] = {0};
  for (int i = 0; my_rank == 0 && i < ROUNDS * (rank_count - 1); i++) {
    size_t capacity = LONG_MESSAGE + MAX_RANKS;
    int *message = allocate(capacity * sizeof(int));
    ecclStatus_t status;
    SUCCEEDS(ecclRecvTagged(message, capacity, ecclInt32, ECCL_ANY_SOURCE, ECCL_ANY_TAG, &status,
                            comm, NULL));
    CHECK(status.source >= 1 && status.source < rank_count);
    int round = rounds_heard[status.source]++;
    CHECK_EQUAL(status.tag, FIRST_TAG + status.source);
    CHECK_EQUAL(status.count, lengths[round % 2] + status.source);
    CHECK(all_bytes_are(message + status.count, (capacity - status.count) * sizeof(int), 0));
    consume_message(message, status.count, status.source * ROUNDS + round);
  }
  leave(comm);
}

static void a_wildcard_applies_to_one_field_only(void) {
  ecclComm_t comm = join();
  if (my_rank != 0) {
    send_message(SHORT_MESSAGE, 10 + my_rank, 0, 10 + my_rank, comm);
    send_message(SHORT_MESSAGE, 20 + my_rank, 0, 20 + my_rank, comm);
  }
  SUCCEEDS(ecclBarrier(comm, NULL));
  if (my_rank == 0) {
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 22, ECCL_ANY_SOURCE, 22, comm).source, 2);
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 12, 2, ECCL_ANY_TAG, comm).tag, 12);
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 21, ECCL_ANY_SOURCE, 21, comm).source, 1);
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 11, 1, ECCL_ANY_TAG, comm).tag, 11);
  }
  leave(comm);
}

static void a_wildcard_takes_nothing_from_collectives_or_other_communicators(void) {
  ecclComm_t comm = join();
  ecclComm_t other = join();
  ecclStream_t stream = new_stream();
  int peer = 1 - my_rank;
  int *message = allocate(SHORT_MESSAGE * sizeof(int));
  SUCCEEDS(ecclRecvTagged(message, SHORT_MESSAGE, ecclInt32, ECCL_ANY_SOURCE, ECCL_ANY_TAG, NULL,
                          comm, stream));
  call_run(sum_of(SHORT_MESSAGE), comm);
  exercise(other);
  RETURNS(ecclInProgress, ecclStreamQuery(stream));
  job_barrier();
  send_message(SHORT_MESSAGE, my_rank, peer, 3, comm);
  SUCCEEDS(ecclStreamSynchronize(stream));
  consume_message(message, SHORT_MESSAGE, peer);
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(other);
  leave(comm);
}

static void an_empty_message_has_a_status(void) {
  ecclComm_t comm = join();
  if (my_rank == 1) {
    SUCCEEDS(ecclSendTagged(NULL, 0, ecclInt32, 0, 9, comm, NULL));
  } else {
    int untouched = 5;
    ecclStatus_t status = {.count = 1};
    SUCCEEDS(ecclRecvTagged(&untouched, 1, ecclInt32, 1, ECCL_ANY_TAG, &status, comm, NULL));
    CHECK(status.source == 1 && status.tag == 9 && status.count == 0 && untouched == 5);
  }
  leave(comm);
}

static void a_rank_sends_to_itself(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  for (size_t k = 0; k < LENGTH(lengths); k++) {
    call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = lengths[k]}, comm);

    int *message = new_message(lengths[k], 1);
    SUCCEEDS(ecclSendTagged(message, lengths[k], ecclInt32, my_rank, 4, comm, stream));
    CHECK_EQUAL(receive_message(lengths[k], 1, ECCL_ANY_SOURCE, 4, comm).source, my_rank);
    SUCCEEDS(ecclStreamSynchronize(stream));

    SUCCEEDS(ecclRecvTagged(message, lengths[k], ecclInt32, my_rank, 5, NULL, comm, stream));
    send_message(lengths[k], 2, my_rank, 5, comm);
    SUCCEEDS(ecclStreamSynchronize(stream));
    consume_message(message, lengths[k], 2);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

/* The first call is queued behind a receive that blocks its stream, so the second call is ready
 * long before it. */
static void run_with_first_call_held(int held_rank, size_t count, ecclComm_t comm) {
  enum { GATE_TAG = 1 };
  ecclStream_t streams[] = {new_stream(), new_stream()};
  int *messages[2];
  if (my_rank == held_rank)
    SUCCEEDS(ecclRecvTagged(NULL, 0, ecclInt32, 1 - my_rank, GATE_TAG, NULL, comm, streams[0]));
  for (int i = 0; i < 2; i++) {
    messages[i] = new_message(count, my_rank == 0 ? i : -1);
    SUCCEEDS(my_rank == 0 ? ecclSend(messages[i], count, ecclInt32, 1, comm, streams[i])
                          : ecclRecv(messages[i], count, ecclInt32, 0, comm, streams[i]));
  }
  job_barrier();
  sleep_ms(10);
  if (my_rank != held_rank)
    SUCCEEDS(ecclSendTagged(NULL, 0, ecclInt32, held_rank, GATE_TAG, comm, NULL));
  for (int i = 0; i < 2; i++) {
    SUCCEEDS(ecclStreamSynchronize(streams[i]));
    SUCCEEDS(ecclStreamDestroy(streams[i]));
    consume_message(messages[i], count, i);
  }
}

static void messages_match_in_order_of_issue_across_streams(void) {
  ecclComm_t comm = join();
  for (size_t k = 0; k < LENGTH(lengths); k++)
    for (int held_rank = 0; held_rank < 2; held_rank++) {
      describe("%zu elements, rank %d held", lengths[k], held_rank);
      run_with_first_call_held(held_rank, lengths[k], comm);
    }
  leave(comm);
}

static void a_pair_and_its_parent_share_messages(void) {
  ecclComm_t comm = join();
  if (my_rank != 0) {
    ecclComm_t pair;
    SUCCEEDS(ecclCommPair(comm, 3 - my_rank, &pair));
    /* Ranks 1 and 2 of the parent are 0 and 1 of the pair. */
    ecclComm_t handles[] = {comm, pair};
    for (int i = 0; i < 8; i++) {
      int sender_in_pair = i % 2;
      int receiver_in_pair = i / 2 % 2;
      if (my_rank == 2) {
        send_message(lengths[i / 4], i, 1 - sender_in_pair, 6, handles[sender_in_pair]);
        continue;
      }
      int source = 2 - receiver_in_pair;
      ecclStatus_t status = receive_message(lengths[i / 4], i, i % 3 ? ECCL_ANY_SOURCE : source, 6,
                                            handles[receiver_in_pair]);
      CHECK_EQUAL(status.source, source);
    }
  }
  leave(comm);
}

static void any_source_in_a_pair_ignores_third_ranks(void) {
  ecclComm_t comm = join();
  if (my_rank == 2)
    send_message(SHORT_MESSAGE, 2, 0, 0, comm);
  SUCCEEDS(ecclBarrier(comm, NULL));
  if (my_rank == 1)
    send_message(SHORT_MESSAGE, 1, 0, 0, comm);
  if (my_rank == 0) {
    ecclComm_t pair;
    SUCCEEDS(ecclCommPair(comm, 1, &pair));
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 1, ECCL_ANY_SOURCE, 0, pair).source, 1);
    CHECK_EQUAL(receive_message(SHORT_MESSAGE, 2, ECCL_ANY_SOURCE, 0, comm).source, 2);
  }
  leave(comm);
}

static void a_long_send_that_waits_holds_up_no_short_one(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int *message = new_message(LONG_MESSAGE, 1);
  exercise(comm);
  if (my_rank == 0) {
    SUCCEEDS(ecclSendTagged(message, LONG_MESSAGE, ecclInt32, 1, 1, comm, stream));
    send_message(SHORT_MESSAGE, 2, 1, 2, comm);
  }
  job_barrier();
  if (my_rank == 1) {
    receive_message(SHORT_MESSAGE, 2, 0, 2, comm);
    receive_message(LONG_MESSAGE, 1, 0, 1, comm);
  }
  SUCCEEDS(ecclStreamSynchronize(stream));
  SUCCEEDS(ecclStreamDestroy(stream));
  free(message);
  leave(comm);
}

/* The message is long enough for zero copy over libfabric, and short enough to be sent eagerly. */
static void a_single_rank_receives_its_own_blocking_sends(void) {
  enum { COUNT = 10000 };
  ecclComm_t world = join();
  ecclComm_t alone;
  SUCCEEDS(ecclCommSplit(world, my_rank, 0, &alone, NULL));
  ecclStream_t stream = new_stream();
  for (int label = 0; label < 3; label++) {
    int *message = new_message(COUNT, label);
    SUCCEEDS(ecclSend(message, COUNT, ecclInt32, 0, alone, label ? NULL : stream));
    receive_message(COUNT, label, 0, 0, alone);
    SUCCEEDS(ecclStreamSynchronize(stream));
    free(message);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(alone);
  leave(world);
}

static void a_flood_arrives_in_order(void) {
  enum { MESSAGES = SANITIZED ? 3000 : 20000 };
  ecclComm_t comm = join();
  /* A head start lets the senders use up their credits. */
  if (my_rank == 0)
    sleep_ms(50);
  for (int i = 0; i < MESSAGES; i++) {
    size_t count = 1 + i % 97;
    if (my_rank != 0)
      send_message(count, i + my_rank, 0, i % 3, comm);
    for (int source = 1; my_rank == 0 && source < rank_count; source++)
      receive_message(count, i + source, source, i % 3, comm);
  }
  leave(comm);
}

/* In shared memory, outgoing chunks reuse the slots of incoming chunks, even those of other
 * messages. */
static void long_messages_of_all_lengths_cross(void) {
  enum { EACH_WAY = 3, ROUNDS = 4 };
  ecclComm_t comm = join();
  for (int round = 0; round < ROUNDS; round++) {
    struct {
      int *data;
      size_t count;
      int label;
    } messages[MAX_RANKS * EACH_WAY * 2], *next = messages;
    SUCCEEDS(ecclGroupStart());
    for (int i = 0; i < rank_count * EACH_WAY * 2; i++, next++) {
      bool sends = i % 2;
      int peer = i / 2 % rank_count;
      int tag = i / 2 / rank_count;
      int from = sends ? my_rank : peer;
      int to = sends ? peer : my_rank;
      next->label = ((round * EACH_WAY + tag) * MAX_RANKS + from) * MAX_RANKS + to;
      next->count = 1 + mix(0, (uint64_t)next->label) % LONG_MESSAGE;
      next->data = new_message(next->count, sends ? next->label : -1);
      SUCCEEDS(
          sends ? ecclSendTagged(next->data, next->count, ecclInt32, peer, tag, comm, NULL)
                : ecclRecvTagged(next->data, next->count, ecclInt32, peer, tag, NULL, comm, NULL));
    }
    SUCCEEDS(ecclGroupEnd());
    for (int i = 0; i < next - messages; i++)
      consume_message(messages[i].data, messages[i].count, messages[i].label);
  }
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(tags_are_received_out_of_order, .ranks = 2, .everywhere = true),
      CASE(untagged_calls_use_tag_0, .ranks = 2),
      CASE(any_source_receives_each_ranks_messages_in_order, .ranks = 4, .everywhere = true),
      CASE(a_wildcard_applies_to_one_field_only, .ranks = 3, .everywhere = true),
      CASE(a_wildcard_takes_nothing_from_collectives_or_other_communicators, .ranks = 2,
           .everywhere = true),
      CASE(an_empty_message_has_a_status, .ranks = 2, .everywhere = true),
      CASE(a_rank_sends_to_itself, .ranks = 1, .up_to = 2, .everywhere = true),
      CASE(messages_match_in_order_of_issue_across_streams, .ranks = 2, .everywhere = true),
      CASE(a_pair_and_its_parent_share_messages, .ranks = 3, .everywhere = true),
      CASE(any_source_in_a_pair_ignores_third_ranks, .ranks = 3, .everywhere = true),
      CASE(a_long_send_that_waits_holds_up_no_short_one, .ranks = 2, .everywhere = true),
      CASE(a_single_rank_receives_its_own_blocking_sends, .ranks = 2, .everywhere = true),
      CASE(long_messages_of_all_lengths_cross, .ranks = 2, .up_to = 3),
      CASE(a_flood_arrives_in_order, .ranks = 3, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
