/* Counts what a collective costs on a fabric, since no test can time a real card. The strict layer
 * counts the use of libfabric, and the linker wraps the library's allocations and copies. */
#include "helpers.h"
#include "strict/find.h"
#include "support/call.h"
#include "support/harness.h"

#include <stdatomic.h>

enum { CHUNK_COUNT = 30 * 1024, LONG_COUNT = 8 * CHUNK_COUNT };

#define PINNED_BY_RXM (3400 * KIB)

static struct strict_controls *strict;
static atomic_int allocations;
static atomic_size_t bytes_copied;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(name, parameters, arguments, counting)                                                \
  void *__real_##name parameters;                                                                  \
  void *__wrap_##name parameters;                                                                  \
  void *__wrap_##name parameters {                                                                 \
    counting;                                                                                      \
    return __real_##name arguments;                                                                \
  }
WRAP(malloc, (size_t bytes), (bytes), allocations++)
WRAP(calloc, (size_t count, size_t bytes), (count, bytes), allocations++)
WRAP(reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes), allocations++)
WRAP(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes), allocations++)
WRAP(memcpy, (void *to, const void *from, size_t bytes), (to, from, bytes), bytes_copied += bytes)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Nothing that the root sends leaves it, so no answer of its can have been needed. */
static void a_chunk_takes_one_trip_and_one_copy(void) {
  ecclComm_t comm = join_with_algorithm("reduce", "direct");
  struct call call = {.kind = REDUCE, .type = ecclInt32, .count = CHUNK_COUNT};
  for (int i = 0; i < 4; i++)
    call_run(call, comm);
  call_prepare(&call, comm);
  SUCCEEDS(ecclBarrier(comm, NULL));
  job_barrier();
  strict->fault = my_rank == 0 ? STRICT_HOLD_ALL : STRICT_NO_FAULT;
  job_barrier();
  int writes = strict->writes;
  bytes_copied = 0;
  SUCCEEDS(call_issue(&call, NULL));
  CHECK_EQUAL(strict->writes - writes, my_rank);
  CHECK_EQUAL(bytes_copied / (8 * KIB), my_rank * CHUNK_COUNT * sizeof(int) / (8 * KIB));
  CHECK_EQUAL(strict->bytes_read, 0);
  strict->fault = STRICT_NO_FAULT;
  call_verify(&call);
  leave(comm);
}

/* The pools grow whenever more is in flight than ever before, so the steady state is that of twenty
 * rounds in a row in which they do not. */
static void collectives_neither_allocate_nor_register(void) {
  enum { QUIET_ROUNDS = 20, MAX_ROUNDS = 400, CALLS = 2 * COLLECTIVE_COUNT };
  ecclComm_t comm = join();
  struct call calls[CALLS];
  for (int i = 0; i < CALLS; i++) {
    calls[i] = (struct call){.kind = i / 2, .type = ecclInt32, .count = i % 2 ? LONG_COUNT : 3};
    call_prepare(&calls[i], comm);
  }
  for (int round = 0, quiet = 0; quiet < QUIET_ROUNDS; round++) {
    CHECK(round < MAX_ROUNDS);
    int before = allocations + strict->registrations;
    for (int i = 0; i < CALLS; i++)
      SUCCEEDS(call_issue(&calls[i], NULL));
    int made = allocations + strict->registrations - before;
    SUCCEEDS(ecclAllReduce(&made, &made, 1, ecclInt32, ecclSum, comm, NULL));
    quiet = made ? 0 : quiet + 1;
  }
  for (int i = 0; i < CALLS; i++)
    call_verify(&calls[i]);
  leave(comm);
}

static void run_with_all_peers(void) {
  ecclComm_t comm = join();
  for (int kind = 0; kind < COLLECTIVE_COUNT; kind++)
    call_run((struct call){.kind = kind, .type = ecclInt32, .count = 2 * LONG_COUNT}, comm);
  check_calls(comm);
  leave(comm);
}

static void eight_peers_pin_at_most_32_mib(void) {
  run_with_all_peers();
  CHECK(strict->most_pinned_bytes <= 32 * MIB);
}

static void eight_peers_work_under_8_mib(void) {
  strict->obeys_limit = true;
  limit_locked_memory(8 * MIB);
  run_with_all_peers();
  CHECK(strict->most_pinned_bytes <= 8 * MIB - PINNED_BY_RXM);
}

int main(int argc, char **argv) {
  strict = strict_find();
  static const struct test_case cases[] = {
      CASE(a_chunk_takes_one_trip_and_one_copy, .ranks = 2, .everywhere = true),
      CASE(collectives_neither_allocate_nor_register, .ranks = 2, .up_to = 3, .everywhere = true),
      CASE(eight_peers_pin_at_most_32_mib, .ranks = 9, .everywhere = true),
      CASE(eight_peers_work_under_8_mib, .ranks = 9, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
