#include "comm/comm.h"

#include "api/report.h"
#include "base/fork.h"
#include "base/lock.h"
#include "bootstrap/rank_lock.h"
#include "comm/user_op.h"
#include "core/progress.h"
#include "fault/fault.h"
#include "schedule/plan_cache.h"
#include "transport/registry.h"

#include <stdlib.h>

/* Communicators whose ranks outnumber this machine's cores. */
static int oversubscribed_comms;

AFTER_FORK_IN_CHILD() {
  oversubscribed_comms = 0;
}

/* ---- Making and freeing ---- */

static struct ecclComm *create_handle(struct comm_context *context,
                                      const struct preferences *preferences) {
  struct ecclComm *comm = calloc(1, sizeof *comm);
  if (!comm)
    return NULL;
  comm->context = context;
  comm->owner = comm;
  comm->generation = library_generation;
  comm->references = 1;
  comm->selector.preferences = *preferences;
  list_init(&comm->user_ops);
  return comm;
}

ecclResult_t comm_open(const struct settings *settings, const struct options *options,
                       struct ecclComm **comm, struct error *error) {
  struct comm_shared *shared = NULL;
  TRY(comm_shared_open(settings, options->may_span_hosts, &shared, error));
  struct preferences preferences = options->preferences;
  if (tuning_load(settings->tuning_file, &preferences.tuning, error)) {
    comm_shared_close(shared);
    return error->result;
  }
  if (!(*comm = create_handle(&shared->parent, &preferences))) {
    free(preferences.tuning);
    comm_shared_close(shared);
    return error_no_memory(error);
  }
  comm_shared_hold(shared);
  shared->parent.timeout_ms = options->timeout_ms;
  shared->idle = options->idle;
  memcpy(shared->name, options->name, sizeof shared->name);

  struct peer_table *table = &shared->table;
  uint64_t *agreed = table->info.agreed;
  agreed[AGREED_TRANSPORTS] = transport_choice_digest(&table->choice);
  agreed[AGREED_ALGORITHMS] = hash_bytes(HASH_START, preferences.forced, sizeof preferences.forced);
  agreed[AGREED_TUNING] = tuning_digest(preferences.tuning);
  agreed[AGREED_DETERMINISTIC] = preferences.deterministic;
  return ecclSuccess;
}

static ecclResult_t check_agreement(int size, const struct peer_info *infos, struct error *error) {
  static const char *const names[AGREED_SETTINGS] = {
      [AGREED_TRANSPORTS] = "ECCL_TRANSPORT",
      [AGREED_ALGORITHMS] = "ECCL_ALGO",
      [AGREED_TUNING] = "the content of ECCL_TUNING_FILE",
      [AGREED_DETERMINISTIC] = "ECCL_DETERMINISTIC (or the config's deterministic)",
  };
  for (int rank = 1; rank < size; rank++)
    for (int setting = 0; setting < AGREED_SETTINGS; setting++)
      if (infos[rank].agreed[setting] != infos[0].agreed[setting])
        return error_set(error, ecclInvalidUsage,
                         "rank 0 and rank %d differ in %s, which must be the same on all ranks",
                         rank, names[setting]);
  return ecclSuccess;
}

static void count_oversubscribed(const struct peer_table *table, int change) {
  oversubscribed_comms +=
      table->size && peer_table_oversubscription(table, table->rank) > 1 ? change : 0;
  backoff_set_oversubscribed(oversubscribed_comms > 0);
}

static ecclResult_t lay_out(struct ecclComm *comm, double oversubscription, struct error *error) {
  const struct comm_context *context = comm->context;
  const struct peer_table *table = &context->shared->table;
  uint64_t *hosts = malloc((size_t)context->size * sizeof *hosts);
  for (int rank = 0; hosts && rank < context->size; rank++)
    hosts[rank] = peer_table_host_of(table, context_parent_rank(context, rank));
  bool made =
      hosts && topology_init(&comm->selector.topology, context->size, hosts, oversubscription,
                             transport_link_models(&table->choice, table->infos, table->size));
  free(hosts);
  return made ? ecclSuccess : error_no_memory(error);
}

ecclResult_t comm_bind(struct ecclComm *comm, int rank, int size, const struct peer_info *infos,
                       double oversubscription, struct error *error) {
  struct comm_shared *shared = comm->context->shared;
  TRY(check_agreement(size, infos, error));
  if (!(comm->pairs = calloc((size_t)size, sizeof(struct ecclComm *))))
    return error_no_memory(error);
  TRY(comm_shared_bind(shared, rank, size, infos, error));
  count_oversubscribed(&shared->table, +1);
  LOG(LOG_INFO, "rank %d of %d in communicator \"%s\" reduces with %s kernels", rank, size,
      shared->name, reduce_isa_name());
  /* Rank 0's machine stands for all, so that every rank makes the same choices. */
  double own_oversubscription = peer_table_oversubscription(&shared->table, 0);
  return lay_out(comm,
                 own_oversubscription > oversubscription ? own_oversubscription : oversubscription,
                 error);
}

void comm_hold(struct ecclComm *comm) {
  comm->owner->references++;
}

static void free_handle(struct ecclComm *comm) {
  if (!comm)
    return;
  user_ops_free(comm);
  shortcuts_free(comm);
  topology_free(&comm->selector.topology);
  free(comm);
}

void comm_drop(struct ecclComm *comm) {
  struct ecclComm *owner = comm->owner;
  if (--owner->references)
    return;
  for (int peer = 0; peer < owner->context->size; peer++)
    free_handle(owner->pairs[peer]);
  free(owner->pairs);
  free(owner->selector.preferences.tuning);
  comm_shared_drop(owner->context->shared);
  free_handle(owner);
}

void comm_close(struct ecclComm *comm) {
  struct comm_shared *shared = comm->context->shared;
  /* A destroy that is waiting may be cut short by an abort, which leaves the rest to it. */
  if (shared->closing)
    return;
  count_oversubscribed(&shared->table, -1);
  rank_lock_release(comm_peer_info(comm));
  comm_shared_close(shared);
  comm_drop(comm);
}

ecclResult_t comm_check_generation(const struct ecclComm *comm, struct error *error) {
  if (comm->generation == library_generation)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "the communicator belongs to the process that this one was forked from");
}

ecclResult_t comm_check_usable(const struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  if (comm->context->error.result) {
    *error = comm->context->error;
    return error->result;
  }
  if (comm->context->shared->finalized)
    return error_set(error, ecclInvalidUsage, "the communicator is finalized");
  return ecclSuccess;
}

/* ---- Pairs ---- */

static ecclResult_t find_pair(struct ecclComm *comm, int rank, struct ecclComm **pair,
                              struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(comm_check_peer(comm, rank, error));
  struct ecclComm *owner = comm->owner;
  struct comm_shared *shared = comm->context->shared;
  int peer = context_parent_rank(comm->context, rank);
  if (!owner->pairs[peer]) {
    struct comm_context *context = comm_shared_pair(shared, peer);
    struct ecclComm *made = context ? create_handle(context, &owner->selector.preferences) : NULL;
    if (!made || lay_out(made, owner->selector.topology.oversubscription, error)) {
      free(made);
      return error_no_memory(error);
    }
    made->owner = owner;
    owner->pairs[peer] = made;
  }
  *pair = owner->pairs[peer];
  return ecclSuccess;
}

ecclResult_t ecclCommPair(ecclComm_t comm, int peer, ecclComm_t *pair) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, pair);
  struct error error;
  library_lock();
  ecclResult_t result = find_pair(comm, peer, pair, &error);
  library_unlock();
  return result ? report_rejection(__func__, comm, &error) : ecclSuccess;
}

/* ---- Deadlines and ending ---- */

ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs) {
  REQUIRE(NULL, comm);
  struct error error;
  if (timeoutMs < 0) {
    error_describe(&error, ecclInvalidArgument, "timeoutMs is %d; give 0 for none", timeoutMs);
    return report_rejection(__func__, comm, &error);
  }
  library_lock();
  comm->context->timeout_ms = timeoutMs;
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags) {
  REQUIRE(NULL, comm);
  struct error error;
  if (flags)
    error_describe(&error, ecclInvalidArgument, "flags is %d, and must be 0", flags);
  if (flags || comm_check_generation(comm, &error))
    return report_rejection(__func__, comm, &error);
  library_lock();
  comm->is_revoked_here = comm->owner == comm;
  fault_revoke(comm->context, "revoked the communicator");
  progress_hand_over();
  library_unlock();
  return ecclSuccess;
}

static ecclResult_t finalize(struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(progress_check_may_block(error));
  /* A pair is handed out again and again, so it must go on taking calls. */
  if (comm->owner == comm)
    comm_shared_finalize(comm->context->shared);
  comm_hold(comm);
  context_flush(comm->context);
  *error = comm->context->error;
  comm_drop(comm);
  return error->result;
}

ecclResult_t ecclCommFinalize(ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  library_lock();
  ecclResult_t result = finalize(comm, &error);
  library_unlock();
  return result ? report_outcome(__func__, &error) : ecclSuccess;
}

static ecclResult_t end(const char *call, struct ecclComm *comm, bool aborts) {
  /* A forked child may run its parent's clean-up, and has nothing of its own to free. */
  if (!comm || comm->generation != library_generation)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = ecclSuccess;
  if (comm->owner != comm) {
    if (aborts)
      fault_revoke(comm->context, "aborted the pair");
    progress_hand_over();
  } else if ((result = progress_check_may_block(&error)) == ecclSuccess) {
    if (aborts)
      fault_abort(comm->context->shared);
    if (aborts && comm->copy)
      fault_abort(comm->copy->context->shared);
    progress_hand_over();
    comm_close(comm);
  }
  library_unlock();
  return result ? report_rejection(call, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclCommDestroy(ecclComm_t comm) {
  return end(__func__, comm, false);
}

ecclResult_t ecclCommAbort(ecclComm_t comm) {
  return end(__func__, comm, true);
}
