#include "comm/open.h"

#include "base/array.h"
#include "base/fork.h"
#include "base/lock.h"
#include "bootstrap/rank_lock.h"
#include "comm/agreement/state.h"
#include "comm/events.h"
#include "comm/fabric.h"
#include "comm/user_op.h"
#include "core/progress.h"
#include "core/trace.h"
#include "core/waiter.h"
#include "fault/detector.h"
#include "fault/fault.h"
#include "fault/mismatch.h"
#include "fault/state.h"
#include "net/process.h"
#include "p2p/p2p.h"
#include "schedule/executor.h"
#include "status/server.h"
#include "status/state.h"
#include "transport/dispatch.h"
#include "transport/registry.h"

#include <stdlib.h>
#include <string.h>

/* Communicators whose ranks outnumber this machine's cores. */
static int oversubscribed_comms;

AFTER_FORK_IN_CHILD() {
  oversubscribed_comms = 0;
}

static void count_oversubscribed(const struct ecclComm *comm, int change) {
  oversubscribed_comms += comm->ranks_per_core > 1 ? change : 0;
  backoff_set_oversubscribed(oversubscribed_comms > 0);
}

/* ---- Threads ---- */

static size_t cores_per_rank(double oversubscription) {
  /* The margin keeps a rounding error from costing a core. */
  return oversubscription > 0 ? size_max(1, (size_t)(1.001 / oversubscription)) : SIZE_MAX;
}

/* The process's other communicators may know of further ranks that need this host's cores. */
static size_t threads_to_offer(const struct comm_shared *shared) {
  size_t threads = size_min((size_t)shared->threads.count, MAX_THREADS);
  threads = size_min(threads, (size_t)host_core_count(&shared->table.info.host));
  LIST_FOR_EACH(struct comm_shared, other, progress_comms(), link) {
    threads = size_min(threads, cores_per_rank(comm_parent_of(other)->ranks_per_core));
  }
  return threads;
}

/* A call goes at the pace of its slowest rank, so the rank with the fewest threads sets the number
 * of stripes. */
static int agree_on_stripes(const struct peer_table *table, int size, const struct peer_info *infos,
                            double oversubscription) {
  size_t stripes = size_min(cores_per_rank(oversubscription), MAX_THREADS);
  for (int rank = 0; rank < size; rank++) {
    if (!peer_table_would_share_memory(table, &infos[rank]))
      return 1;
    stripes = size_min(stripes, infos[rank].threads);
  }
  return (int)size_max(stripes, 1);
}

/* ---- Hooks for the lower layers ---- */

static void end_failed_requests(struct comm_context *context) {
  if (context->executor)
    task_schedule(&context->executor->task);
  p2p_end_failed(context->shared->p2p);
}

static void cancel(struct comm_context *context) {
  fault_revoke(context, "was cancelled by its idle function and revoked the communicator");
}

static void check(struct comm_shared *shared) {
  status_note_progress(shared);
  mismatch_check_unread(&shared->parent);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      mismatch_check_unread(shared->pairs[peer]);
}

static void free_handle(struct ecclComm *comm) {
  user_ops_free(comm);
  comm_free_parts(comm);
  free(comm);
}

static void destroy(struct comm_shared *shared) {
  struct ecclComm *parent = comm_parent_of(shared);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      free_handle(comm_pair(shared, peer));
  free(shared->pairs);
  free(shared->waited_for);
  status_destroy(shared);
  shrink_state_free(shared->shrinks);
  p2p_free(shared->p2p);
  fault_free(shared->fault);
  trace_close(shared);
  free(parent->selector.preferences.tuning);
  free_handle(parent);
}

static const struct comm_hooks hooks = {end_failed_requests, cancel, check, destroy};

/* ---- Opening ---- */

static ecclResult_t open_parts(struct comm_parent *made, const struct settings *settings,
                               const struct comm_options *options, struct error *error) {
  struct comm_shared *shared = &made->shared;
  if (!comm_init(&made->handle, &shared->parent, shared, &options->preferences) ||
      !fault_create(shared) || !p2p_create(shared) || !status_create(shared))
    return error_no_memory(error);
  TRY(trace_open(shared, settings->trace_file, error));
  TRY(tuning_load(settings->tuning_file, &made->handle.selector.preferences.tuning, error));
  TRY(progress_acquire(error));
  if (dispatch_open_table(&shared->table, &comm_events, settings, options->may_span_hosts, error)) {
    progress_release();
    return error->result;
  }
  return ecclSuccess;
}

ecclResult_t comm_open(const struct settings *settings, const struct comm_options *options,
                       struct ecclComm **comm, struct error *error) {
  ASSERT_LOCKED();
  assert(!options->preferences.tuning);
  struct comm_parent *made = calloc_apart(1, sizeof *made);
  if (!made)
    return error_no_memory(error);
  struct comm_shared *shared = &made->shared;
  shared->hooks = &hooks;
  shared->references = 1;
  shared->idle = options->idle;
  shared->threads = options->threads;
  shared->parent.timeout_ms = options->timeout_ms;
  memcpy(shared->name, options->name, sizeof shared->name);
  memcpy(shared->interfaces, settings->interfaces, sizeof shared->interfaces);
  list_init(&shared->messages);
  if (open_parts(made, settings, options, error)) {
    destroy(shared);
    return error->result;
  }
  shared->table.info.threads = threads_to_offer(shared);
  progress_add_comm(shared);
  status_server_open();

  const struct preferences *preferences = &made->handle.selector.preferences;
  uint64_t *agreed = shared->table.info.agreed;
  agreed[AGREED_TRANSPORTS] = transport_choice_digest(&shared->table.choice);
  agreed[AGREED_ALGORITHMS] =
      hash_bytes(HASH_START, preferences->forced, sizeof preferences->forced);
  agreed[AGREED_TUNING] = tuning_digest(preferences->tuning);
  agreed[AGREED_DETERMINISTIC] = preferences->deterministic;
  agreed[AGREED_QUANTIZATION] = preferences->quantizes;
  *comm = &made->handle;
  return ecclSuccess;
}

static ecclResult_t check_agreed_settings(int size, const struct peer_info *infos,
                                          struct error *error) {
  static const char *const names[AGREED_SETTINGS] = {
      [AGREED_TRANSPORTS] = "ECCL_TRANSPORT",
      [AGREED_ALGORITHMS] = "ECCL_ALGO",
      [AGREED_TUNING] = "the content of ECCL_TUNING_FILE",
      [AGREED_DETERMINISTIC] = "ECCL_DETERMINISTIC (or the config's deterministic)",
      [AGREED_QUANTIZATION] = "the config's quantizeBits",
      [AGREED_ENCRYPTION] = "ECCL_ENCRYPTION",
  };
  bool spans_hosts = peer_infos_span_hosts(infos, size);
  for (int rank = 1; rank < size; rank++)
    for (int setting = 0; setting < AGREED_SETTINGS; setting++)
      if (infos[rank].agreed[setting] != infos[0].agreed[setting] &&
          (spans_hosts || setting != AGREED_ENCRYPTION))
        return error_set(error, ecclInvalidUsage,
                         "rank 0 and rank %d differ in %s, which must be the same on all ranks",
                         rank, names[setting]);
  return ecclSuccess;
}

ecclResult_t comm_bind(struct ecclComm *comm, int rank, int size, const struct peer_info *infos,
                       double oversubscription, struct error *error) {
  struct comm_shared *shared = comm->context->shared;
  TRY(check_agreed_settings(size, infos, error));
  shared->pairs = calloc((size_t)size, sizeof(struct comm_context *));
  shared->waited_for = calloc((size_t)size, sizeof *shared->waited_for);
  if (!shared->pairs || !shared->waited_for || !fault_bind(shared, size) || !p2p_bind(shared, size))
    return error_no_memory(error);
  shared->parent.rank = rank;
  /* All ranks must choose the same algorithms, so rank 0's machine stands for every machine. */
  double on_rank_0 = host_oversubscription(&infos->host, sizeof *infos, size, 0);
  oversubscription = on_rank_0 > oversubscription ? on_rank_0 : oversubscription;
  comm->selector.stripes = shared->table.stripes =
      agree_on_stripes(&shared->table, size, infos, oversubscription);
  TRY(dispatch_bind_table(&shared->table, rank, size, infos, error));
  shared->parent.size = size;
  comm->ranks_per_core = host_oversubscription(&infos->host, sizeof *infos, size, rank);
  count_oversubscribed(comm, +1);
  if (shared->threads.count > 1)
    LOG(LOG_INFO, "rank %d asked for %d threads, and cuts long calls into at most %d stripes", rank,
        shared->threads.count, shared->table.stripes);
  LOG(LOG_INFO, "rank %d of %d in communicator \"%s\" reduces with %s kernels", rank, size,
      shared->name, reduce_isa_name());
  if (!comm_prepare_collectives(comm, oversubscription))
    return error_no_memory(error);
  char levels[HIERARCHY_TEXT_SIZE];
  if (rank == 0)
    LOG(LOG_INFO, "communicator \"%s\" has %.2g ranks for each core, and these groups by level: %s",
        shared->name, comm->selector.topology.oversubscription,
        hierarchy_text(&comm->selector.topology.hierarchy, levels));
  return ecclSuccess;
}

ecclResult_t comm_connect(struct ecclComm *comm, const struct settings *settings,
                          struct error *error) {
  if (settings->watch_neighbours)
    TRY(detector_connect(comm->context->shared, error));
  return fabric_prove(comm->context->shared, error);
}

static ecclResult_t open_and_bind_all(const struct settings *settings,
                                      const struct comm_options *options, ecclComm_t *comms,
                                      int size, struct peer_info *infos, struct error *error) {
  for (int rank = 0; rank < size; rank++) {
    TRY(comm_open(settings, options, &comms[rank], error));
    infos[rank] = *comm_peer_info(comms[rank]);
  }
  for (int rank = 0; rank < size; rank++)
    TRY(comm_bind(comms[rank], rank, size, infos, 0, error));
  return ecclSuccess;
}

ecclResult_t comm_open_all(const struct settings *settings, const struct comm_options *options,
                           ecclComm_t *comms, int size, struct error *error) {
  struct peer_info *infos = malloc((size_t)size * sizeof *infos);
  if (!infos)
    return error_no_memory(error);
  ecclResult_t result = open_and_bind_all(settings, options, comms, size, infos, error);
  for (int rank = 0; result && rank < size && comms[rank]; rank++) {
    comm_close(comms[rank]);
    comms[rank] = NULL;
  }
  free(infos);
  return result;
}

/* ---- Closing ---- */

void comm_revoke(struct ecclComm *comm) {
  comm->is_revoked_here = !comm->context->is_pair;
  fault_revoke(comm->context, "revoked the communicator");
  progress_hand_over();
}

void comm_abort(struct ecclComm *comm) {
  if (comm->context->is_pair) {
    fault_revoke(comm->context, "aborted the pair");
    progress_hand_over();
    return;
  }
  fault_abort(comm->context->shared);
  if (comm->copy)
    fault_abort(comm->copy->context->shared);
  comm_close(comm);
}

ecclResult_t comm_finalize(struct ecclComm *comm, struct error *error) {
  struct comm_context *context = comm->context;
  struct comm_shared *shared = comm_shared_hold(context->shared);
  /* ecclCommPair returns the same pair each time, so a pair must go on taking calls. */
  if (!context->is_pair) {
    shared->finalized = true;
    /* A rank without requests is about to leave. Any peer that waits for it until then probes. */
    if (shared->outstanding && !fault_revocation(shared)->result)
      p2p_decline_unmatched(shared->p2p);
  }
  progress_flush(context);
  /* Frames may still be in the sockets. Reading them releases the lock, so a turn may begin again.
   */
  if (!shared->closed && process_loop_has_data_sockets()) {
    process_poll();
    progress_flush(context);
  }
  if (!shared->closed)
    mismatch_check_unread(context);
  *error = context->error;
  comm_shared_drop(shared);
  return error->result;
}

void comm_close(struct ecclComm *comm) {
  struct comm_shared *shared = comm->context->shared;
  ASSERT_LOCKED();
  assert(!comm->context->is_pair);
  progress_hand_over();
  /* An abort may cut short a destroy that is waiting. The destroy then does the rest. */
  if (shared->closing)
    return;
  shared->closing = true;
  count_oversubscribed(comm, -1);
  rank_lock_release(comm_peer_info(comm));
  comm_finalize(comm, &(struct error){0});

  shared->closed = true;
  list_remove(&shared->link);
  if (list_empty(progress_comms()))
    status_server_close();
  dispatch_close_table(&shared->table);
  for (int peer = 0; peer < shared->parent.size; peer++)
    if (shared->pairs[peer])
      task_unschedule(&shared->pairs[peer]->executor->task);
  if (shared->parent.executor)
    task_unschedule(&shared->parent.executor->task);
  task_unschedule(&shared->p2p->task);
  detector_stop(shared);
  comm_shared_drop(shared);
  progress_release();
}
