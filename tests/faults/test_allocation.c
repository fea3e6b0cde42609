/* Each allocation that the library makes on one rank fails in turn. Every call must then give the
 * right result or an error, without waiting for a timeout, and nothing may leak. */
#include "support/harness.h"
#include "support/resources.h"

#include <errno.h>
#include <stdatomic.h>

enum { INJECTED, REPORTED };
enum { SHORT = 5, LONG = 40000, FUSED_CALLS = 20, STREAMS = 2 };

/* ---- The allocator ---- */

/* The allocation that takes this from 1 to 0 fails. */
static atomic_long countdown;

static bool must_fail(void) {
  if (atomic_fetch_sub(&countdown, 1) != 1)
    return false;
  mark(INJECTED);
  errno = ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(function, parameters, arguments)                                                      \
  void *__real_##function parameters;                                                              \
  void *__wrap_##function parameters;                                                              \
  void *__wrap_##function parameters {                                                             \
    return must_fail() ? NULL : __real_##function arguments;                                       \
  }

WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes))
WRAP(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

/* ---- One trial ---- */

struct workload {
  void (*prepare)(void); /* no allocation fails in this; may be NULL */
  bool (*run)(void);
  bool keeps_resources; /* descriptors, threads or mappings rightly outlive the workload */
};

/* What a workload has created. It is released however far the workload got. */
static struct trial {
  ecclUniqueId id;
  ecclComm_t comm, children[2];
  ecclStream_t streams[STREAMS];
  ecclEvent_t event;
  void *memory[2];
} trial;

static int input[MAX_RANKS * LONG];
static int output[MAX_RANKS * LONG];

static bool succeeded(ecclResult_t result, const char *call) {
  if (result == ecclSuccess)
    return true;
  if (result != ecclSystemError && result != ecclRemoteError)
    FAIL("%s gave \"%s\": %s", call, ecclGetErrorString(result), ecclGetLastError(NULL));
  mark(REPORTED);
  return false;
}

#define ATTEMPT(call) succeeded(call, #call)
#define OR_RETURN(call)                                                                            \
  do {                                                                                             \
    if (!ATTEMPT(call))                                                                            \
      return false;                                                                                \
  } while (0)

/* A rank that fails revokes, since its peers may be waiting for its next call. They would notice
 * an abort too, but only after a delay. */
static void release_trial(bool completed) {
  enum { COMMS = 3 };
  ecclComm_t comms[COMMS] = {trial.children[1], trial.children[0], trial.comm};
  for (int i = 0; i < COMMS; i++)
    if (comms[i] && !completed)
      SUCCEEDS(ecclCommRevoke(comms[i], 0));
  for (int i = 0; i < COMMS; i++)
    if (comms[i])
      ATTEMPT((completed ? ecclCommDestroy : ecclCommAbort)(comms[i]));
  /* A stream may report the abort. */
  for (int i = 0; i < STREAMS; i++)
    if (trial.streams[i])
      (void)ecclStreamDestroy(trial.streams[i]);
  if (trial.event)
    SUCCEEDS(ecclEventDestroy(trial.event));
  for (size_t i = 0; i < LENGTH(trial.memory); i++)
    SUCCEEDS(ecclMemFree(trial.memory[i]));
  trial = (struct trial){0};
}

static int element(int rank, int index) {
  return 1 + rank + 16 * index;
}

/* Returns false if the victim made fewer than `nth` allocations. */
static bool run_trial(const struct workload *workload, int victim, int nth) {
  describe("failing allocation %d of rank %d", nth, victim);
  int injected = marks(INJECTED);
  int reported = marks(REPORTED);
  memset(output, 0, (size_t)rank_count * LONG * sizeof *output);
  if (workload->prepare)
    workload->prepare();
  job_barrier();
  countdown = my_rank == victim ? nth : 0;
  release_trial(workload->run());
  countdown = 0;
  job_barrier();
  bool has_failed = marks(INJECTED) > injected;
  CHECK(has_failed || marks(REPORTED) == reported);
  job_barrier();
  return has_failed;
}

static void sweep(const struct workload *workload) {
  set_variable("ECCL_TIMEOUT", "10");
  struct resources before = resources_when_idle();
  for (int i = 0; i < rank_count * LONG; i++)
    input[i] = element(my_rank, i);
  for (int victim = 0; victim < rank_count; victim++)
    for (int nth = 1; run_trial(workload, victim, nth);)
      nth++;
  CHECK(marks(REPORTED) > 0);
  CHECK(workload->keeps_resources || resources_return_to(before));
}

/* ---- Workloads. Each returns false at its first error. ---- */

static void check_sum(const int *sum, int count, int factor) {
  for (int i = 0; i < count; i++)
    CHECK_EQUAL(sum[i], factor * (rank_count * element(0, i) + rank_count * (rank_count - 1) / 2));
}

static void check_copy(const int *copy, int count, int rank, int first) {
  for (int i = 0; i < count; i++)
    CHECK_EQUAL(copy[i], element(rank, first + i));
}

static bool sum_on(ecclComm_t comm, int count) {
  memset(output, 0, (size_t)count * sizeof *output);
  OR_RETURN(ecclAllReduce(input, output, (size_t)count, ecclInt32, ecclSum, comm, NULL));
  check_sum(output, count, 1);
  return true;
}

static bool initialise(void) {
  ecclUniqueId none = {0};
  if (my_rank == 0 && !ATTEMPT(ecclGetUniqueId(&trial.id)))
    trial.id = none;
  job_broadcast(&trial.id, sizeof trial.id);
  if (memcmp(&trial.id, &none, sizeof none) == 0)
    return false;
  OR_RETURN(ecclCommInitRank(&trial.comm, rank_count, trial.id, my_rank));
  return sum_on(trial.comm, SHORT);
}

static bool initialise_all(void) {
  OR_RETURN(ecclCommInitAll(trial.children, 2));
  SUCCEEDS(ecclGroupStart());
  for (int rank = 0; rank < 2; rank++)
    ATTEMPT(ecclAllGather(input + rank, output + (ptrdiff_t)2 * rank, 1, ecclInt32,
                          trial.children[rank], NULL));
  OR_RETURN(ecclGroupEnd());
  check_copy(output, 2, 0, 0);
  check_copy(output + 2, 2, 0, 0);
  return true;
}

static bool block_on_collectives(void) {
  /* The second short call runs from the plan cache. */
  for (int call = 0; call < 3; call++)
    if (!sum_on(trial.comm, call < 2 ? SHORT : LONG))
      return false;
  OR_RETURN(ecclAlltoAll(input, output, LONG, ecclInt32, trial.comm, NULL));
  for (int rank = 0; rank < rank_count; rank++)
    check_copy(output + (ptrdiff_t)rank * LONG, LONG, rank, my_rank * LONG);
  ecclRedOp_t op;
  OR_RETURN(
      ecclRedOpCreatePreMulSum(&op, &(int){3}, ecclInt32, ecclScalarHostImmediate, trial.comm));
  OR_RETURN(ecclAllReduce(input, output, LONG, ecclInt32, op, trial.comm, NULL));
  check_sum(output, LONG, 3);
  return true;
}

static void store_result(ecclResult_t result, void *place) {
  *(atomic_int *)place = (int)result;
}

static bool queue_on_streams(void) {
  static atomic_int callback_result;
  static atomic_int event_result;
  callback_result = event_result = ecclInProgress;
  OR_RETURN(ecclStreamCreate(&trial.streams[0]));
  OR_RETURN(ecclStreamCreate(&trial.streams[1]));
  OR_RETURN(ecclEventCreate(&trial.event));
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < FUSED_CALLS; i++)
    ATTEMPT(
        ecclAllReduce(input + i, output + i, 1, ecclInt32, ecclSum, trial.comm, trial.streams[0]));
  OR_RETURN(ecclGroupEnd());
  OR_RETURN(ecclEventRecord(trial.event, trial.streams[0]));
  OR_RETURN(ecclEventAddCallback(trial.event, store_result, &event_result));
  OR_RETURN(ecclStreamWaitEvent(trial.streams[1], trial.event));
  OR_RETURN(ecclBroadcast(input, output + LONG, LONG, ecclInt32, 0, trial.comm, trial.streams[1]));
  OR_RETURN(ecclStreamAddCallback(trial.streams[1], store_result, &callback_result));
  OR_RETURN(ecclEventSynchronize(trial.event));
  check_sum(output, FUSED_CALLS, 1);
  OR_RETURN(ecclStreamSynchronize(trial.streams[1]));
  check_copy(output + LONG, LONG, 0, 0);
  CHECK_EQUAL(callback_result, ecclSuccess);
  EVENTUALLY(event_result == ecclSuccess);
  return true;
}

/* The receives come in the reverse order of the sends, so two messages are unexpected. */
static bool exchange_messages(void) {
  const int counts[] = {SHORT, LONG, SHORT};
  int peer = 1 - my_rank;
  OR_RETURN(ecclStreamCreate(&trial.streams[0]));
  SUCCEEDS(ecclGroupStart());
  for (int tag = 0; tag < 3; tag++)
    ATTEMPT(ecclSendTagged(input + tag, (size_t)counts[tag], ecclInt32, peer, tag, trial.comm,
                           trial.streams[0]));
  OR_RETURN(ecclGroupEnd());
  for (int tag = 2; tag >= 0; tag--) {
    OR_RETURN(ecclRecvTagged(output, LONG, ecclInt32, peer, tag, NULL, trial.comm, NULL));
    check_copy(output, counts[tag], peer, tag);
  }
  OR_RETURN(ecclStreamSynchronize(trial.streams[0]));
  return true;
}

static bool use_shared_memory(void) {
  for (size_t i = 0; i < LENGTH(trial.memory); i++)
    OR_RETURN(ecclMemAlloc(&trial.memory[i], 2 * sizeof(int) * LONG));
  memcpy(trial.memory[0], input, 2 * sizeof(int) * LONG);
  void *handle;
  OR_RETURN(ecclCommRegister(trial.comm, trial.memory[0], sizeof(int) * LONG, &handle));
  OR_RETURN(ecclBroadcast(trial.memory[0], trial.memory[1], (size_t)2 * LONG, ecclInt32, 0,
                          trial.comm, NULL));
  check_copy(trial.memory[1], 2 * LONG, 0, 0);
  return true;
}

static bool use_pair(void) {
  ecclComm_t pair;
  OR_RETURN(ecclCommPair(trial.comm, 1 - my_rank, &pair));
  return sum_on(pair, LONG);
}

static bool split(void) {
  SUCCEEDS(ecclGroupStart());
  ATTEMPT(ecclCommSplit(trial.comm, 0, -my_rank, &trial.children[0], NULL));
  OR_RETURN(ecclGroupEnd());
  return sum_on(trial.children[0], SHORT);
}

static bool grow(void) {
  ecclComm_t members = trial.children[0];
  bool has_grown = ATTEMPT(ecclCommGrow(members, rank_count, &trial.id, members ? -1 : my_rank,
                                        &trial.children[1], NULL));
  /* The other ranks must learn of a failure from the grow itself, and not from a revocation. */
  job_barrier();
  return has_grown && sum_on(trial.children[1], SHORT);
}

static bool shrink(void) {
  OR_RETURN(ecclCommShrink(trial.comm, NULL, 0, &trial.children[0], NULL, ECCL_SHRINK_DEFAULT));
  return sum_on(trial.children[0], SHORT);
}

static void join_all(void) {
  trial.comm = join();
}

/* The last rank is the new one. */
static void join_members(void) {
  join_all();
  SUCCEEDS(ecclCommSplit(trial.comm, my_rank < rank_count - 1 ? 0 : ECCL_SPLIT_NOCOLOR, 0,
                         &trial.children[0], NULL));
  trial.id = shared_id();
}

#define SWEEP(name, ...)                                                                           \
  static void name(void) {                                                                         \
    sweep(&(struct workload){__VA_ARGS__});                                                        \
  }

/* A root that has failed goes on listening for a while, in order to tell late ranks. */
SWEEP(in_init, .run = initialise, .keeps_resources = true)
SWEEP(in_a_grow, .prepare = join_members, .run = grow, .keeps_resources = true)
/* The heap keeps its segments. */
SWEEP(in_mem_alloc, .prepare = join_all, .run = use_shared_memory, .keeps_resources = true)
SWEEP(in_init_all, .run = initialise_all)
SWEEP(in_collectives, .prepare = join_all, .run = block_on_collectives)
SWEEP(in_streams, .prepare = join_all, .run = queue_on_streams)
SWEEP(in_messages, .prepare = join_all, .run = exchange_messages)
SWEEP(in_a_pair, .prepare = join_all, .run = use_pair)
SWEEP(in_a_split, .prepare = join_all, .run = split)
SWEEP(in_a_shrink, .prepare = join_all, .run = shrink)

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(in_init, .ranks = 2),
      CASE(in_init_all, .ranks = 1),
      CASE(in_collectives, .ranks = 2, .everywhere = true),
      CASE(in_streams, .ranks = 2, .everywhere = true),
      CASE(in_messages, .ranks = 2, .everywhere = true),
      CASE(in_mem_alloc, .ranks = 2),
      CASE(in_a_pair, .ranks = 2, .everywhere = true),
      CASE(in_a_split, .ranks = 2),
      CASE(in_a_shrink, .ranks = 3),
      CASE(in_a_grow, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
