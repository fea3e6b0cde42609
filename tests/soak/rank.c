/* A rank of the soak. It keeps the job's first communicator, and shrinks that after each error. */
#include "soak/soak.h"
#include "support/call.h"
#include "support/check.h"
#include "support/holdings.h"
#include "support/random.h"

enum {
  FREEZE_TIMEOUT_MS = 200,
  LONGEST_BATCH = 3,
  BATCHES_PER_POLL = 4,
  LARGEST_LOG2_BYTES = SANITIZED ? 19 : 22,
  POISON = 0x5c
};

static struct stage *stage;
static ecclComm_t first, current;
static ecclStream_t stream;
static unsigned members;
static bool is_shrinking;

/* Nothing may write to a failed call's buffers, so they are kept to the end and checked there. */
static struct call failed_calls[2 * MAX_RANKS * LONGEST_BATCH];
static size_t failed_call_count;

/* No call has a deadline until a rank is frozen, so a busy machine causes no errors. */
static int mind_frozen_ranks(void *unused) {
  (void)unused;
  if (!(stage->frozen & members))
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
  uint64_t sharers[] = {0, UINT64_MAX, UINT64_MAX, mix(*random, 1)};
  call.zero_copy = sharers[draw_below(random, LENGTH(sharers))] & RANK(my_rank);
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
  /* Repeats take the library's shortcuts, and make a fault likelier to land inside a call. */
  for (int i = 0; i < count; i++)
    for (uint64_t runs = calls[i].in_place ? 1 : 1 + draw_below(random, 6); runs && !result; runs--)
      result = call_issue(&calls[i], is_streamed ? stream : NULL);
  ecclResult_t streamed = ecclStreamSynchronize(stream);
  result = result ? result : streamed;
  for (int i = 0; i < count; i++)
    result ? keep_failed(&calls[i]) : call_verify(&calls[i]);
  stage->reports[my_rank].calls += result ? 0 : count;
  return result;
}

static ecclResult_t run_calls(void) {
  uint64_t random = mix(stage->seed, members);
  ecclResult_t result = ecclSuccess;
  for (int is_over = false; !result && !is_over;) {
    for (int i = 0; i < BATCHES_PER_POLL && !result; i++)
      result = run_batch(&random);
    is_over = stage->is_over;
    if (!result)
      result = ecclAllReduce(&is_over, &is_over, 1, ecclInt32, ecclMax, current, NULL);
    if (!result)
      stage->reports[my_rank].members = members;
  }
  return result;
}

/* ---- Carrying on ---- */

static void judge_error(ecclResult_t result) {
  const char *text = ecclGetLastError(current);
  if (!(stage->doomed & members) || (result != ecclRemoteError && result != ecclTimeout))
    FAIL("no fault explains \"%s\"", text);
  char victim[32];
  int pid = stage->sole_victim;
  snprintf(victim, sizeof victim, "(pid %d ", pid);
  if (pid && !strstr(text, victim)) {
    fprintf(stderr, "rank %d: \"%s\" does not name pid %d\n", my_rank, text, pid);
    stage->misplaced_blames++;
  }
}

static ecclResult_t shrink(void) {
  int excluded[MAX_RANKS];
  int count = 0;
  SUCCEEDS(ecclCommGetFailedRanks(first, excluded, MAX_RANKS, &count));
  while (count) {
    CHECK(stage->doomed & RANK(excluded[--count]));
    members &= ~RANK(excluded[count]);
  }
  members &= ~(stage->frozen & ~RANK(my_rank));
  for (int rank = 0; rank < rank_count; rank++)
    if (!(members & RANK(rank)))
      excluded[count++] = rank;
  describe("shrinking to the ranks 0x%x", members);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = 0;
  is_shrinking = true;
  ecclResult_t result =
      ecclCommShrink(first, excluded, count, &current, &config, ECCL_SHRINK_ABORT);
  is_shrinking = false;
  return result;
}

/* False for a rank that the others have left behind. */
static bool recover(ecclResult_t result) {
  if (!(stage->frozen & RANK(my_rank)))
    judge_error(result);
  if (current != first)
    SUCCEEDS(ecclCommAbort(current));
  current = NULL;
  while (!(stage->frozen & RANK(my_rank)))
    if (shrink() == ecclSuccess)
      return true;
  return false;
}

/* The heap keeps its segments, so it is given all that it needs before anything is counted. */
static void grow_heap(size_t bytes) {
  void *block;
  SUCCEEDS(ecclMemAlloc(&block, bytes));
  SUCCEEDS(ecclMemFree(block));
}

int run_rank(struct stage *shared) {
  stage = shared;
  members = RANK(rank_count) - 1;
  grow_heap(1);
  grow_heap(512 * MIB);
  struct holdings before = holdings_at_rest();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.idle = mind_frozen_ranks;
  current = first = join_with(&config);
  stream = new_stream();
  for (ecclResult_t result; (result = run_calls()) != ecclSuccess && recover(result);) {
  }
  describe("leaving");
  if (current != first)
    leave(current);
  leave(first);
  SUCCEEDS(ecclStreamDestroy(stream));
  check_failed_calls();
  return holdings_return_to(before) ? EXIT_SUCCESS : EXIT_LEAKED;
}
