/* A rank of the soak. After each error it shrinks its communicator and destroys the old one. */
#include "soak/soak.h"
#include "support/call.h"
#include "support/check.h"
#include "support/connections.h"
#include "support/random.h"
#include "support/resources.h"

enum {
  FREEZE_TIMEOUT_MS = 200,
  LONGEST_BATCH = 3,
  BATCHES_PER_POLL = 4,
  LARGEST_LOG2_BYTES = SANITIZED ? 19 : 22,
  POISON = 0x5c
};

static struct shared_state *shared;
static ecclComm_t current;
static ecclStream_t stream;
static unsigned members; /* of the communicator, or of the one that a shrink is making */
static bool is_shrinking;

/* Nothing may write to a failed call's buffers, so they are kept to the end and checked there. */
static struct call failed_calls[256 * LONGEST_BATCH];
static size_t failed_call_count;

/* Calls get a short timeout only once a rank is frozen, so that a busy machine causes no errors. */
static int watch_for_frozen_ranks(void *unused) {
  (void)unused;
  if (!(shared->frozen & members))
    return 0;
  if (!is_shrinking)
    SUCCEEDS(ecclCommSetTimeout(current, FREEZE_TIMEOUT_MS));
  return is_shrinking;
}

/* ---- Calls ---- */

static struct call draw_call(uint64_t *random) {
  struct call call = call_draw((enum kind)draw_below(random, KIND_COUNT), random);
  size_t bytes = draw_below(random, (size_t)2 << draw_below(random, LARGEST_LOG2_BYTES));
  call.count = bytes / element_size(call.type) / kind_blocks(call.kind, rank_count);
  /* None, all or some of the ranks use ecclMemAlloc. */
  uint64_t zero_copy_ranks[] = {0, UINT64_MAX, UINT64_MAX, mix(*random, 1)};
  call.zero_copy = zero_copy_ranks[draw_below(random, LENGTH(zero_copy_ranks))] & RANK(my_rank);
  return call;
}

static void poison(const struct side *side) {
  if (side->memory)
    memset(side->memory, POISON, side->memory_bytes);
}

static void keep_failed(const struct call *call) {
  CHECK(failed_call_count < LENGTH(failed_calls));
  failed_calls[failed_call_count++] = *call;
  poison(&call->send);
  poison(&call->recv);
}

static void check_failed_calls(void) {
  for (struct call *call = failed_calls; call < failed_calls + failed_call_count; call++) {
    if (!all_bytes_are(call->send.memory, call->send.memory_bytes, POISON) ||
        !all_bytes_are(call->recv.memory, call->recv.memory_bytes, POISON))
      FAIL("the buffers of a failed %s were written afterwards", kind_name(call->kind));
    call_release(call);
  }
}

static ecclResult_t run_batch(uint64_t *random) {
  struct call calls[LONGEST_BATCH];
  bool is_streamed = draw_below(random, 3) == 0;
  int count = is_streamed ? 1 + (int)draw_below(random, LONGEST_BATCH) : 1;
  for (int i = 0; i < count; i++) {
    calls[i] = draw_call(random);
    call_prepare(&calls[i], current);
  }
  ecclResult_t result = ecclSuccess;
  /* Repeated calls run from the plan cache, and make a fault likelier to hit during a call. */
  for (int i = 0; i < count; i++)
    for (uint64_t runs = calls[i].in_place ? 1 : 1 + draw_below(random, 6); runs && !result; runs--)
      result = call_issue(&calls[i], is_streamed ? stream : NULL);
  ecclResult_t streamed = ecclStreamSynchronize(stream);
  result = result ? result : streamed;
  for (int i = 0; i < count; i++)
    result ? keep_failed(&calls[i]) : call_verify(&calls[i]);
  shared->reports[my_rank].calls += result ? 0 : count;
  return result;
}

static ecclResult_t run_calls(void) {
  uint64_t random = mix(shared->seed, members);
  ecclResult_t result = ecclSuccess;
  for (int is_over = false; !result && !is_over;) {
    for (int i = 0; i < BATCHES_PER_POLL && !result; i++)
      result = run_batch(&random);
    is_over = shared->is_over;
    if (!result)
      result = ecclAllReduce(&is_over, &is_over, 1, ecclInt32, ecclMax, current, NULL);
    if (!result)
      shared->reports[my_rank].members = members;
  }
  return result;
}

/* ---- Recovery ---- */

static void check_error(ecclResult_t result) {
  const char *text = ecclGetLastError(current);
  /* The idle function of a shrink that has committed cancels the new communicator. */
  bool is_cancelled = result == ecclInvalidUsage && shared->frozen & members;
  if ((!(shared->victims & members) && !shared->has_breaks) ||
      (result != ecclRemoteError && result != ecclTimeout && !is_cancelled))
    FAIL("no fault explains \"%s\"", text);
  char victim[32];
  int pid = shared->sole_victim;
  snprintf(victim, sizeof victim, "(pid %d ", pid);
  if (pid && !strstr(text, victim)) {
    fprintf(stderr, "rank %d: \"%s\" does not name pid %d\n", my_rank, text, pid);
    shared->misblamed++;
  }
}

static int rank_in_job(unsigned ranks, int rank) {
  while (rank--)
    ranks &= ranks - 1;
  return __builtin_ctz(ranks);
}

/* A frozen rank is neither dead nor able to acknowledge, so only its exclusion may need force. */
static ecclResult_t shrink(unsigned old_members, ecclComm_t *smaller) {
  int excluded[MAX_RANKS];
  int count = 0;
  SUCCEEDS(ecclCommGetFailedRanks(current, excluded, MAX_RANKS, &count));
  while (count) {
    int dead = rank_in_job(old_members, excluded[--count]);
    if (!(shared->victims & RANK(dead)) && !(shared->cut_off & RANK(my_rank)))
      FAIL("rank %d lives, but is listed as dead", dead);
    members &= ~RANK(dead);
  }
  unsigned frozen = shared->frozen & old_members & ~RANK(my_rank);
  members &= ~frozen;
  for (int rank = 0; rank < __builtin_popcount(old_members); rank++)
    if (!(members & RANK(rank_in_job(old_members, rank))))
      excluded[count++] = rank;
  describe("shrinking from the ranks 0x%x to 0x%x", old_members, members);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = 0;
  is_shrinking = true;
  ecclResult_t result = ecclCommShrink(current, excluded, count, smaller, &config,
                                       ECCL_SHRINK_ABORT | (frozen ? ECCL_SHRINK_FORCE : 0));
  is_shrinking = false;
  return result;
}

/* Returns false on a rank that the others have excluded. */
static bool recover(ecclResult_t result) {
  shared->reports[my_rank].errors++;
  if (!(shared->frozen & RANK(my_rank)))
    check_error(result);
  unsigned old_members = members;
  ecclComm_t smaller = NULL;
  bool is_cut_off = shared->cut_off & RANK(my_rank);
  while (!smaller && !(shared->frozen & RANK(my_rank)))
    if (shrink(old_members, &smaller) == ecclInvalidUsage && is_cut_off)
      break;
  if (smaller && is_cut_off)
    FAIL("the ranks 0x%x go on without a majority", members);
  if (!smaller)
    return false;
  leave(current);
  current = smaller;
  return true;
}

static void *break_connections(void *is_done) {
  struct report *report = &shared->reports[my_rank];
  for (; !*(atomic_bool *)is_done; sleep_ms(1)) {
    if (report->to_break) {
      report->has_broken = break_connection(report->to_break);
      report->to_break = 0;
    }
  }
  return NULL;
}

/* ---- Ranks that are threads, whose calls no fault of the job may disturb ---- */

enum { THREAD_RANKS = 2 };

static struct thread_rank {
  ecclComm_t comm;
  pthread_t thread;
} thread_ranks[THREAD_RANKS];
static atomic_bool must_threads_stop;

static void *run_thread_rank(void *comm) {
  uint64_t random = shared->seed;
  ecclStream_t own_stream = new_stream();
  for (int must_stop = false; !must_stop; sleep_ms((int)draw_below(&random, 8))) {
    struct call call = draw_call(&random);
    call.count /= 4;
    call_start(&call, comm, draw_below(&random, 2) ? own_stream : NULL);
    SUCCEEDS(ecclStreamSynchronize(own_stream));
    call_verify(&call);
    must_stop = must_threads_stop;
    SUCCEEDS(ecclAllReduce(&must_stop, &must_stop, 1, ecclInt32, ecclMax, comm, NULL));
  }
  SUCCEEDS(ecclStreamDestroy(own_stream));
  return NULL;
}

static void start_thread_ranks(void) {
  ecclComm_t comms[THREAD_RANKS];
  SUCCEEDS(ecclCommInitAll(comms, THREAD_RANKS));
  for (int i = 0; i < THREAD_RANKS; i++)
    thread_ranks[i] = (struct thread_rank){comms[i], start_thread(run_thread_rank, comms[i])};
}

static void stop_thread_ranks(void) {
  must_threads_stop = true;
  for (int i = 0; i < THREAD_RANKS; i++) {
    await_thread(thread_ranks[i].thread);
    leave(thread_ranks[i].comm);
  }
}

/* ---- The rank ---- */

/* The heap never frees its segments, so it is grown to its full size before resources are
 * counted. */
static void grow_heap(size_t bytes) {
  void *block;
  SUCCEEDS(ecclMemAlloc(&block, bytes));
  SUCCEEDS(ecclMemFree(block));
}

int run_rank(struct shared_state *state, bool has_threads) {
  shared = state;
  members = RANK(rank_count) - 1;
  grow_heap(1);
  grow_heap(512 * MIB);
  struct resources before = resources_when_idle();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = watch_for_frozen_ranks;
  current = join_with(&config);
  shared->reports[my_rank].process = process_of(current, my_rank);
  atomic_bool is_done = false;
  pthread_t breaker = start_thread(break_connections, &is_done);
  stream = new_stream();
  if (has_threads)
    start_thread_ranks();
  for (ecclResult_t result; (result = run_calls()) != ecclSuccess && recover(result);) {
  }
  describe("leaving");
  is_done = true;
  await_thread(breaker);
  if (has_threads)
    stop_thread_ranks();
  leave(current);
  SUCCEEDS(ecclStreamDestroy(stream));
  check_failed_calls();
  return resources_return_to(before) ? EXIT_SUCCESS : EXIT_LEAKED;
}
