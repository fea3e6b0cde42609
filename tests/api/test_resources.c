/* What the library takes from its process, and gives back. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/resources.h"

#include <malloc.h>
#include <sys/resource.h>

static void use_fully(ecclComm_t comm) {
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE / 8);
  call_start(&call, comm, stream);
  SUCCEEDS(ecclStreamDestroy(stream));
  call_verify(&call);
  exercise(comm);
}

static void descriptors_and_threads_come_back(void) {
  struct resources before = resources_when_idle();
  for (int cycle = 0; cycle < 4; cycle++) {
    ecclComm_t comm = join();
    ecclComm_t child;
    ecclComm_t pair;
    SUCCEEDS(ecclCommSplit(comm, my_rank % 2, 0, &child, NULL));
    SUCCEEDS(ecclCommPair(comm, my_rank ^ 1, &pair));
    use_fully(comm);
    use_fully(child);
    use_fully(pair);
    job_barrier();
    ecclResult_t (*end)(ecclComm_t) = cycle % 2 ? ecclCommAbort : ecclCommDestroy;
    SUCCEEDS(end(cycle / 2 ? comm : child));
    SUCCEEDS(end(cycle / 2 ? child : comm));
    describe("after cycle %d", cycle);
    CHECK(resources_return_to(before));
  }
}

static void cycles_leave_nothing_behind(void) {
  int cycles = SANITIZED ? 30 : 1000;
  struct resources before = resources_when_idle();
  size_t settled_bytes = 0;
  for (int cycle = 0; cycle < cycles; cycle++) {
    ecclComm_t comm = join();
    call_run(sum_of(100), comm);
    leave(comm);
    if (cycle == cycles / 10)
      settled_bytes = mallinfo2().uordblks;
  }
  CHECK(resources_return_to(before));
  CHECK(mallinfo2().uordblks < settled_bytes + 16 * KIB);
}

static void many_groups_fit_1024_descriptors(void) {
  enum { GROUPS = SANITIZED ? 10 : 200 };
  CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
  ecclComm_t comms[GROUPS] = {join()};
  for (int i = 1; i < GROUPS; i++) {
    if (i % 10)
      SUCCEEDS(ecclCommSplit(comms[0], my_rank % (1 + i % 2), i * my_rank % 7, &comms[i], NULL));
    else
      comms[i] = join();
    call_run(sum_of(3), comms[i]);
    call_run((struct call){.kind = SHIFT, .type = ecclInt32, .count = 3, .root = 1}, comms[i]);
  }
  for (int i = 0; i < GROUPS; i++)
    leave(comms[i]);
}

/* The receiver is inside the library throughout, waiting for another tag. */
static void unmatched_sends_are_held_back(void) {
  enum { SENDS = 4000, COUNT = 4 * KIB, LAST_TAG = 1 };
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  ecclStream_t other_stream = new_stream();
  int *message = new_message(COUNT, 7);
  exercise(comm);
  size_t resident_before = status_bytes("VmRSS:");
  if (my_rank == 0) {
    for (int i = 0; i < SENDS; i++)
      SUCCEEDS(ecclSend(message, COUNT, ecclInt32, 1, comm, stream));
    RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 100));
    SUCCEEDS(ecclSendTagged(message, 1, ecclInt32, 1, LAST_TAG, comm, other_stream));
  } else {
    SUCCEEDS(ecclRecvTagged(message, 1, ecclInt32, 0, LAST_TAG, NULL, comm, NULL));
    CHECK(status_bytes("VmRSS:") < resident_before + 8 * MIB || SANITIZED);
    for (int i = 0; i < SENDS; i++)
      receive_message(COUNT, 7, 0, 0, comm);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  SUCCEEDS(ecclStreamDestroy(other_stream));
  free(message);
  leave(comm);
}

static void further_communicators_add_no_threads(void) {
  enum { COMMS = 9 };
  ecclComm_t comms[COMMS];
  comms[0] = join();
  use_fully(comms[0]);
  int threads_for_one = resources_in_use().threads;
  for (int i = 1; i < COMMS; i++) {
    if (i % 2)
      comms[i] = join();
    else
      SUCCEEDS(ecclCommSplit(comms[0], 0, -my_rank, &comms[i], NULL));
    use_fully(comms[i]);
  }
  EVENTUALLY(resources_in_use().threads <= threads_for_one);
  for (int i = 0; i < COMMS; i++)
    leave(comms[i]);
}

static void memory_does_not_grow_with_the_message(void) {
  const size_t bytes = 48 * MIB;
  const size_t block = bytes / rank_count;
  char *send = allocate(bytes);
  char *recv = allocate(bytes);
  memset(send, my_rank + 1, bytes);
  memset(recv, -1, bytes);
  size_t resident_before = status_bytes("VmRSS:");

  ecclComm_t comm = join();
  SUCCEEDS(ecclAllReduce(send, recv, bytes, ecclUint8, ecclSum, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, rank_count * (rank_count + 1) / 2));
  SUCCEEDS(ecclAlltoAll(send, recv, block, ecclUint8, comm, NULL));
  for (int peer = 0; peer < rank_count; peer++)
    CHECK(all_bytes_are(recv + peer * block, block, peer + 1));
  /* In-place calls and float32 partial sums are the cases that could tempt an algorithm to copy the
   * whole buffer. */
  SUCCEEDS(ecclAlltoAll(recv, recv, block, ecclUint8, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, my_rank + 1));
  SUCCEEDS(ecclAllReduce(recv, recv, bytes / 2, ecclBfloat16, ecclMax, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, rank_count));

  size_t growth = status_bytes("VmHWM:") - resident_before;
  if (growth >= 32 * MIB)
    FAIL("resident memory grew by %zu KiB", growth / KIB);
  leave(comm);
  free(send);
  free(recv);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(descriptors_and_threads_come_back, .ranks = 4, .everywhere = true),
      CASE(cycles_leave_nothing_behind, .ranks = 2, .everywhere = true),
      CASE(many_groups_fit_1024_descriptors, .ranks = 8, .everywhere = true),
      CASE(unmatched_sends_are_held_back, .ranks = 2, .everywhere = true),
      CASE(further_communicators_add_no_threads, .ranks = 3, .everywhere = true),
      /* A sanitizer's own memory would be much larger than the library's. */
      CASE(memory_does_not_grow_with_the_message, .ranks = 8, .everywhere = true,
           .skip = SANITIZED),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
