/* Memory from ecclMemAlloc, which peers read and write in place. */
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/resources.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *allocate_shared(size_t bytes, int value) {
  void *memory = NULL;
  SUCCEEDS(ecclMemAlloc(&memory, bytes));
  memset(memory, value, bytes);
  return memory;
}

static uint64_t random_state;

/* Blocks are freed and their addresses reused from call to call. */
static void run_kind(enum kind kind, ecclComm_t comm) {
  static const size_t sizes[] = {100, 40 * KIB, 700 * KIB};
  for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
    struct call call = call_draw(kind, &random_state);
    call.count = sizes[i / 2] / kind_blocks(kind, rank_count) / element_size(call.type) + 1;
    call.in_place = i % 2;
    uint64_t users =
        draw_below(&random_state, 2) ? UINT64_MAX : draw_below(&random_state, 1 << rank_count);
    call.zero_copy = users >> my_rank & 1;
    call_run(call, comm);
  }
}

static void every_algorithm_with_all_or_some_ranks(void) {
  random_state = rank_count;
  for_each_algorithm(ALL_COLLECTIVES, run_kind);
}

static void chosen_algorithms_on_any_transport(void) {
  random_state = 1;
  ecclComm_t comm = join();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    run_kind(kind, comm);
  leave(comm);
}

static void buffers_may_change_as_soon_as_a_call_returns(void) {
  enum { BYTES = 256 * KIB };
  ecclComm_t comm = join();
  char *input = allocate_shared(BYTES, 0);
  char *output = allocate_shared((size_t)rank_count * BYTES, 0);
  for (int round = 1; round < 40; round++) {
    memset(input, round, BYTES);
    SUCCEEDS(ecclAllGather(input, output, BYTES, ecclInt8, comm, NULL));
    memset(input, 1, BYTES);
    CHECK(all_bytes_are(output, (size_t)rank_count * BYTES, round));
    SUCCEEDS(ecclAllReduce(input, input, BYTES, ecclInt8, ecclSum, comm, NULL));
    CHECK(all_bytes_are(input, BYTES, rank_count));
  }
  leave(comm);
  SUCCEEDS(ecclMemFree(input));
  SUCCEEDS(ecclMemFree(output));
}

static void small_blocks_cost_no_descriptor_each(void) {
  static void *blocks[20000];
  int before = resources_in_use().descriptors;
  for (size_t i = 0; i < LENGTH(blocks); i++)
    blocks[i] = allocate_shared(1 + i % 999, (int)i % 100);
  CHECK(resources_in_use().descriptors <= before + 2);
  for (size_t i = 0; i < LENGTH(blocks); i++) {
    CHECK(all_bytes_are(blocks[i], 1 + i % 999, (int)i % 100));
    SUCCEEDS(ecclMemFree(blocks[i]));
  }
}

static void *allocate_and_free(void *argument) {
  int value = *(int *)argument;
  uint64_t random = value;
  struct {
    void *memory;
    size_t bytes;
  } held[16] = {0};
  for (size_t turn = 0; turn < 1000 + LENGTH(held); turn++) {
    size_t i = turn < 1000 ? draw_below(&random, LENGTH(held)) : turn - 1000;
    CHECK(!held[i].memory || all_bytes_are(held[i].memory, held[i].bytes, value));
    SUCCEEDS(ecclMemFree(held[i].memory));
    held[i].bytes = 1 + draw_below(&random, 40 * KIB);
    held[i].memory = turn < 1000 ? allocate_shared(held[i].bytes, value) : NULL;
  }
  return NULL;
}

static void threads_get_blocks_of_their_own(void) {
  int values[] = {1, 2, 3, 4};
  pthread_t threads[LENGTH(values)];
  for (size_t i = 0; i < LENGTH(values); i++)
    threads[i] = start_thread(allocate_and_free, &values[i]);
  for (size_t i = 0; i < LENGTH(values); i++)
    await_thread(threads[i]);
}

static void bad_requests_are_named(void) {
  char *block = allocate_shared(100, 0);
  void *unused = NULL;
  RETURNS(ecclInvalidArgument, ecclMemFree(block + 8));
  CHECK_CONTAINS(ecclGetLastError(NULL), "not its start");
  SUCCEEDS(ecclMemFree(block));
  RETURNS(ecclInvalidArgument, ecclMemFree(block));
  CHECK_CONTAINS(ecclGetLastError(NULL), "already freed");
  RETURNS(ecclInvalidArgument, ecclMemAlloc(NULL, 8));
  RETURNS(ecclSystemError, ecclMemAlloc(&unused, SIZE_MAX));
  CHECK_CONTAINS(ecclGetLastError(NULL), "more memory than this machine has");
}

static void a_forked_child_gets_a_copy(void) {
  enum { PARENT_WROTE };
  static const size_t sizes[] = {100, MIB, 40 * MIB};
  char *blocks[LENGTH(sizes)];
  for (size_t i = 0; i < LENGTH(sizes); i++)
    blocks[i] = allocate_shared(sizes[i], 1);
  pid_t child = fork_dependent();
  if (child == 0) {
    await_marks(PARENT_WROTE, 1);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
      CHECK(all_bytes_are(blocks[i], sizes[i], 1));
      memset(blocks[i], 3, sizes[i]);
      SUCCEEDS(ecclMemFree(blocks[i]));
      SUCCEEDS(ecclMemFree(allocate_shared(sizes[i], 4)));
    }
    _exit(0);
  }
  for (size_t i = 0; i < LENGTH(sizes); i++)
    memset(blocks[i], 2, sizes[i]);
  mark(PARENT_WROTE);
  int status = -1;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  CHECK_EQUAL(status, 0);
  for (size_t i = 0; i < LENGTH(sizes); i++)
    CHECK(all_bytes_are(blocks[i], sizes[i], 2));
}

static void a_fork_leaves_untouched_pages_alone(void) {
  enum { BYTES = 64 * MIB };
  char *block = NULL;
  SUCCEEDS(ecclMemAlloc((void **)&block, BYTES));
  block[0] = block[BYTES - 1] = 5;
  pid_t child = fork_dependent();
  if (child == 0)
    _exit(block[0] + block[BYTES / 2] + block[BYTES - 1]);
  int status = -1;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  CHECK_EQUAL(WEXITSTATUS(status), 10);
  unsigned char is_resident = 1;
  CHECK_EQUAL(mincore(block + BYTES / 2, 1, &is_resident), 0);
  CHECK_EQUAL(is_resident & 1, 0);
}

enum { LARGE = 4 * MIB };

/* Each rank's input is all ones, and so is the result. */
static ecclResult_t combine(enum kind kind, const char *input, char *output, ecclComm_t comm) {
  return kind == GATHER ? ecclGather(input, output, LARGE / 2, ecclInt8, 1, comm, NULL)
                        : ecclAllReduce(input, output, LARGE, ecclInt8, ecclProd, comm, NULL);
}

/* Rank 0 is stopped in the middle of a call, while it has access to rank 1's buffers. */
static void wake_late_in(enum kind kind) {
  pid_t sleeper = getpid();
  job_broadcast(&sleeper, sizeof sleeper);
  ecclComm_t comm = join();
  char *input = allocate_shared(LARGE, 1);
  char *output = allocate_shared(LARGE, 0);
  ecclResult_t result = combine(kind, input, output, comm);
  pid_t stopper = my_rank == 1 ? fork_dependent() : -1;
  if (stopper == 0) {
    sleep_ms(20);
    _exit(kill(sleeper, SIGSTOP));
  }
  if (my_rank == 1)
    SUCCEEDS(ecclCommSetTimeout(comm, 300));
  for (; result == ecclSuccess; result = combine(kind, input, output, comm))
    CHECK(my_rank == 1 || all_bytes_are(output, LARGE, kind != GATHER));
  if (my_rank == 1) {
    CHECK_EQUAL(result, ecclTimeout);
    CHECK_EQUAL(waitpid(stopper, NULL, 0), stopper);
    memset(input, 7, LARGE);
    memset(output, 9, LARGE);
    CHECK_EQUAL(kill(sleeper, SIGCONT), 0);
  }
  job_barrier();
  CHECK(my_rank == 0 || (all_bytes_are(input, LARGE, 7) && all_bytes_are(output, LARGE, 9)));
  leave(comm);

  comm = join();
  memset(input, 2, LARGE);
  SUCCEEDS(ecclAllReduce(input, output, LARGE, ecclInt8, ecclSum, comm, NULL));
  CHECK(all_bytes_are(output, LARGE, 4));
  leave(comm);
  SUCCEEDS(ecclMemFree(input));
  SUCCEEDS(ecclMemFree(output));
}

static void a_peer_that_wakes_late_writes_nothing(void) {
  wake_late_in(ALL_REDUCE);
  wake_late_in(GATHER);
}

/* ---- Messages ---- */

static void messages_of_many_lengths(void) {
  static const size_t lengths[] = {9 * KIB, 64 * KIB + 1, 129 * KIB, 2 * MIB + 3,
                                   4 * MIB + 9 * KIB};
  ecclComm_t comm = join();
  for (size_t i = 0; i < 2 * LENGTH(lengths); i++)
    call_run((struct call){SHIFT, ecclUint8, .count = lengths[i / 2], .root = i != 4, .seed = i,
                           .zero_copy = i % 2 || my_rank == 0},
             comm);
  leave(comm);
}

/* The first long message is announced with its data, before there is a receive for it. */
static void messages_may_be_received_in_another_order(void) {
  enum { MESSAGES = 3, BYTES = 300 * KIB };
  ecclComm_t comm = join();
  char *buffers[MESSAGES];
  SUCCEEDS(ecclGroupStart());
  for (int tag = 0; tag < MESSAGES; tag++) {
    buffers[tag] = allocate_shared(BYTES, my_rank == 0 ? tag + 1 : 0);
    if (my_rank == 0)
      SUCCEEDS(ecclSendTagged(buffers[tag], BYTES, ecclInt8, 1, tag, comm, NULL));
  }
  SUCCEEDS(ecclGroupEnd());
  for (int tag = MESSAGES; tag-- > 0;) {
    if (my_rank == 1)
      SUCCEEDS(ecclRecvTagged(buffers[tag], BYTES, ecclInt8, 0, tag, NULL, comm, NULL));
    CHECK(all_bytes_are(buffers[tag], BYTES, tag + 1));
    memset(buffers[tag], 0, BYTES);
    SUCCEEDS(ecclMemFree(buffers[tag]));
  }
  leave(comm);
}

/* ---- Deaths ---- */

static void *die_soon(void *unused) {
  sleep_ms(20);
  die();
  return unused;
}

static void a_peer_that_dies_leaves_the_memory_usable(void) {
  ecclComm_t comm = join();
  char *buffer = allocate_shared(LARGE, 1);
  SUCCEEDS(ecclBarrier(comm, NULL));
  job_barrier();
  if (my_rank == 2)
    start_thread(die_soon, NULL);
  ecclResult_t result;
  while ((result = ecclAllReduce(buffer, buffer, LARGE, ecclInt8, ecclMax, comm, NULL)) ==
         ecclSuccess)
    CHECK(all_bytes_are(buffer, LARGE, 1));
  CHECK_EQUAL(result, ecclRemoteError);
  CHECK_CONTAINS(ecclGetLastError(comm), "rank 2");

  ecclComm_t survivors = NULL;
  memset(buffer, 3, LARGE);
  SUCCEEDS(ecclCommShrink(comm, (int[]){2}, 1, &survivors, NULL, ECCL_SHRINK_ABORT));
  SUCCEEDS(ecclAllReduce(buffer, buffer, LARGE, ecclInt8, ecclSum, survivors, NULL));
  CHECK(all_bytes_are(buffer, LARGE, 6));
  leave(survivors);
  leave(comm);
  SUCCEEDS(ecclMemFree(buffer));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_algorithm_with_all_or_some_ranks, .ranks = 2, .up_to = SANITIZED ? 3 : 5),
      CASE(chosen_algorithms_on_any_transport, .ranks = 5, .everywhere = true),
      CASE(buffers_may_change_as_soon_as_a_call_returns, .ranks = 2, .up_to = 3),
      CASE(small_blocks_cost_no_descriptor_each, .ranks = 1),
      CASE(threads_get_blocks_of_their_own, .ranks = 1),
      CASE(bad_requests_are_named, .ranks = 1),
      CASE(a_forked_child_gets_a_copy, .ranks = 1),
      CASE(a_fork_leaves_untouched_pages_alone, .ranks = 1),
      CASE(a_peer_that_wakes_late_writes_nothing, .ranks = 2),
      CASE(messages_of_many_lengths, .ranks = 2, .up_to = 3),
      CASE(messages_may_be_received_in_another_order, .ranks = 2),
      CASE(a_peer_that_dies_leaves_the_memory_usable, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
