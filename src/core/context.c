#include "core/context.h"

#include "base/fork.h"
#include "comm/agreement/state.h"
#include "core/progress.h"
#include "core/trace.h"
#include "fault/fault.h"
#include "p2p/unmatched.h"
#include "transport/dispatch.h"

#include <stdlib.h>

static struct list open_comms = LIST_INITIALIZER(open_comms);

AFTER_FORK_IN_CHILD() {
  list_init(&open_comms);
}

static ecclResult_t open_peer_table(struct comm_shared *shared, const struct settings *settings,
                                    bool may_span_hosts, struct error *error) {
  TRY(progress_acquire(error));
  ecclResult_t result =
      dispatch_open_table(&shared->table, &fault_events, settings, may_span_hosts, error);
  if (result != ecclSuccess)
    progress_release();
  return result;
}

ecclResult_t comm_shared_open(const struct settings *settings, bool may_span_hosts,
                              struct comm_shared **shared, struct error *error) {
  struct comm_shared *made = calloc(1, sizeof *made);
  if (!made)
    return error_no_memory(error);
  made->references = 1;
  made->watch_neighbours = settings->watch_neighbours;
  made->parent.shared = made;
  executor_init(&made->parent);
  p2p_init(made);
  detector_init(made);
  if (trace_open(made, settings->trace_file, error) ||
      open_peer_table(made, settings, may_span_hosts, error)) {
    trace_close(made);
    free(made);
    return error->result;
  }
  list_append(&open_comms, &made->link);
  *shared = made;
  return ecclSuccess;
}

ecclResult_t comm_shared_bind(struct comm_shared *shared, int rank, int size,
                              const struct peer_info *infos, struct error *error) {
  shared->pairs = calloc((size_t)size, sizeof(struct comm_context *));
  shared->detector.peer_states = calloc((size_t)size, 1);
  if (!shared->pairs || !shared->detector.peer_states || !p2p_reserve(&shared->p2p, size) ||
      !executor_reserve(&shared->parent.executor, size))
    return error_no_memory(error);
  TRY(dispatch_bind_table(&shared->table, rank, size, infos, error));
  shared->parent.rank = rank;
  shared->parent.size = size;
  return ecclSuccess;
}

static void await_neighbour(struct comm_shared *shared, int peer) {
  struct comm_context *parent = &shared->parent;
  int64_t deadline = clock_deadline(clock_now(), parent->timeout_ms);
  struct idle_timer timer = {0};
  while (!parent->error.result && peer_table_is_connecting(&shared->table, peer)) {
    if (clock_now() >= deadline) {
      struct error error;
      char who[PEER_TEXT_SIZE];
      error_describe(&error, ecclTimeout, "timed out connecting to %s",
                     comm_shared_peer_text(shared, peer, who));
      fault_raise(parent, &error);
    }
    progress_short_sleep(parent, &timer);
  }
  enum peer_status status = shared->table.peers[peer].status;
  if (status == PEER_ENDED)
    fault_declare_dead(shared, peer);
  else if (status == PEER_UNREACHABLE)
    fault_disconnected(shared, peer);
}

/* No rank goes on before these links are open, so one that has ended has not left normally. */
ecclResult_t comm_shared_connect(struct comm_shared *shared, struct error *error) {
  const struct comm_context *parent = &shared->parent;
  int peers[] = {comm_shared_ring_step(shared, parent->rank, 1),
                 comm_shared_ring_step(shared, parent->rank, -1)};
  size_t count = shared->watch_neighbours && parent->size > 1 ? ARRAY_LENGTH(peers) : 0;
  for (size_t i = 0; i < count; i++)
    peer_table_connect(&shared->table, peers[i]);
  for (size_t i = 0; i < count; i++)
    await_neighbour(shared, peers[i]);
  progress_hand_over();
  ecclResult_t result = parent->error.result;
  bool was_cancelled = result == ecclInvalidUsage && parent->peers_result != result;
  if (result != ecclSystemError && result != ecclTimeout && !was_cancelled)
    return ecclSuccess;
  *error = parent->error;
  return result;
}

static void audit(struct comm_shared *shared) {
  mismatch_check_unread(&shared->parent);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      mismatch_check_unread(shared->pairs[peer]);
}

void comm_shared_check_all(void) {
  LIST_FOR_EACH(struct comm_shared, shared, &open_comms, link) {
    audit(shared);
  }
}

const char *comm_shared_peer_text(const struct comm_shared *shared, int peer,
                                  char text[PEER_TEXT_SIZE]) {
  if (peer == ECCL_ANY_SOURCE)
    return "any rank";
  return host_name_rank(&shared->table.infos[peer].host, peer, text);
}

struct comm_context *comm_shared_pair(struct comm_shared *shared, int peer) {
  if (shared->pairs[peer])
    return shared->pairs[peer];
  const struct comm_context *parent = &shared->parent;
  struct comm_context *pair = malloc(sizeof *pair);
  if (!pair)
    return NULL;
  bool is_lower = parent->rank <= peer;
  *pair = (struct comm_context){
      .shared = shared,
      .rank = !is_lower,
      .size = peer == parent->rank ? 1 : 2,
      .is_pair = true,
      .members = {is_lower ? parent->rank : peer, is_lower ? peer : parent->rank},
      .timeout_ms = parent->timeout_ms,
      .error = shared->ending,
      .peers_result = ecclRemoteError,
  };
  executor_init(pair);
  if (!executor_reserve(&pair->executor, pair->size)) {
    free(pair);
    return NULL;
  }
  return shared->pairs[peer] = pair;
}

struct flush {
  struct wait wait;
  struct comm_context *context;
};

static struct comm_context *flushed_context(const struct wait *wait) {
  return CONTAINER_OF(wait, struct flush, wait)->context;
}

static bool is_flushed(const struct wait *wait) {
  const struct comm_context *context = flushed_context(wait);
  const struct comm_shared *shared = context->shared;
  if (context->is_pair)
    return !context->pending;
  return !shared->pending && !(shared->closing && shared->running);
}

void context_flush(struct comm_context *context) {
  struct flush flush = {{is_flushed, flushed_context, .deadline = NEVER}, context};
  context->flushes++;
  /* A wait may release the lock after it has ended. */
  while (!is_flushed(&flush.wait))
    progress_wait(&flush.wait);
  context->flushes--;
  if (!context->shared->closed)
    mismatch_check_unread(context);
}

void comm_shared_finalize(struct comm_shared *shared) {
  shared->finalized = true;
  /* Otherwise the peers have little to wait for, and ask if they do. */
  if (shared->pending && !shared->ending.result)
    unmatched_decline_all(&shared->p2p);
}

void comm_shared_close(struct comm_shared *shared) {
  comm_shared_finalize(shared);
  shared->closing = true;
  context_flush(&shared->parent);
  shared->closed = true;
  list_remove(&shared->link);
  int size = shared->table.size;
  dispatch_close_table(&shared->table);
  for (int peer = 0; peer < size; peer++)
    if (shared->pairs[peer])
      task_retire(&shared->pairs[peer]->executor.task);
  task_retire(&shared->parent.executor.task);
  task_retire(&shared->p2p.task);
  task_retire(&shared->detector.task);
  comm_shared_drop(shared);
  progress_release();
}

void comm_shared_drop(struct comm_shared *shared) {
  if (--shared->references)
    return;
  for (int peer = 0; peer < shared->parent.size; peer++) {
    if (shared->pairs[peer])
      executor_free(&shared->pairs[peer]->executor);
    free(shared->pairs[peer]);
  }
  free(shared->pairs);
  free(shared->detector.peer_states);
  free(shared->inquiries);
  shrink_state_free(shared->shrinks);
  executor_free(&shared->parent.executor);
  p2p_free(&shared->p2p);
  trace_close(shared);
  free(shared);
}
