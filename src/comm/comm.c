#include "comm/comm.h"

#include "core/order.h"
#include "core/progress.h"
#include "core/waiter.h"
#include "fault/detector.h"
#include "fault/state.h"
#include "p2p/p2p.h"
#include "schedule/executor.h"

#include <stdlib.h>

/* ---- Handles ---- */

bool comm_init(struct ecclComm *comm, struct comm_context *context, struct comm_shared *shared,
               const struct preferences *preferences) {
  comm->context = context;
  comm->generation = library_generation;
  comm->selector.preferences = *preferences;
  list_init(&comm->user_ops);
  context->shared = shared;
  list_init(&context->collectives);
  return fault_create_context(context);
}

bool comm_prepare_collectives(struct ecclComm *comm, double oversubscription) {
  struct comm_context *context = comm->context;
  const struct peer_table *table = &context->shared->table;
  struct place *places = malloc((size_t)context->size * sizeof *places);
  context->uses_arena = !context->shared->trace;
  for (int rank = 0; places && rank < context->size; rank++) {
    int peer = context_parent_rank(context, rank);
    places[rank] = (struct place){peer_table_host_of(table, peer), table->infos[peer].host.domains};
    context->uses_arena &= peer_table_would_share_memory(table, &table->infos[peer]);
  }
  bool has_topology = places && topology_init(&comm->selector.topology, context->size, places,
                                              oversubscription, table->links);
  free(places);
  if (!context->is_pair)
    context->shared->p2p->task.may_be_claimed = context->uses_arena;
  return has_topology && executor_create(context);
}

void comm_free_parts(struct ecclComm *comm) {
  topology_free(&comm->selector.topology);
  executor_free(comm->context->executor);
  fault_free_context(comm->context->fault);
}

struct ecclComm *comm_pair(struct comm_shared *shared, int peer) {
  if (shared->pairs[peer])
    return &CONTAINER_OF(shared->pairs[peer], struct comm_pair, context)->handle;
  struct comm_pair *pair = calloc(1, sizeof *pair);
  if (!pair)
    return NULL;
  int rank = shared->parent.rank;
  bool is_lower = rank <= peer;
  pair->context = (struct comm_context){
      .rank = !is_lower,
      .size = peer == rank ? 1 : 2,
      .is_pair = true,
      .members = {is_lower ? rank : peer, is_lower ? peer : rank},
      .timeout_ms = shared->parent.timeout_ms,
  };
  const struct selector *parents = &comm_parent_of(shared)->selector;
  struct preferences preferences = parents->preferences;
  preferences.quantizes = false;
  if (!comm_init(&pair->handle, &pair->context, shared, &preferences) ||
      !comm_prepare_collectives(&pair->handle, parents->topology.oversubscription)) {
    comm_free_parts(&pair->handle);
    free(pair);
    return NULL;
  }
  shared->pairs[peer] = &pair->context;
  return &pair->handle;
}

int comm_list_failed_ranks(const struct ecclComm *comm, int *ranks, int capacity) {
  const struct comm_context *context = comm->context;
  int count = 0;
  for (int rank = 0; rank < context->size; rank++)
    if (detector_is_listed(context->shared, context_parent_rank(context, rank)) &&
        count++ < capacity)
      ranks[count - 1] = rank;
  return count;
}

/* ---- Locking ---- */

void comm_leave_contended_arena(struct comm_shared *shared) {
  struct arena *arena = comm_shared_arena(shared);
  if (!arena->is_contended)
    return;
  arena->is_contended = false;
  if (arena->comms > 1 && shared->references == 1 && !shared->outstanding && !shared->running_tasks)
    peer_table_set_arena(&shared->table, arena_to_move_to(arena));
}

/* ---- Checks ---- */

ecclResult_t comm_check_generation(const struct ecclComm *comm, struct error *error) {
  if (comm->generation == library_generation)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "the communicator belongs to the process that this one was forked from");
}

ecclResult_t comm_describe_unusable(const struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  if (comm->context->error.result) {
    *error = comm->context->error;
    return error->result;
  }
  return error_set(error, ecclInvalidUsage, "the communicator is finalized");
}

/* ---- Calls ---- */

static void choose_algorithm(struct ecclComm *comm, struct call *call) {
  struct plan_cache *cache = &comm->context->executor->cache;
  const struct cached_plan *cached = plan_cache_find_call(cache, call);
  if (cached) {
    selector_repeat(&comm->selector, call, &cached->call);
  } else {
    selector_choose(&comm->selector, call);
    plan_cache_add(cache, call);
  }
}

void comm_submit(struct ecclComm *comm, struct request *request) {
  request->context = comm->context;
  if (library_lock_is_whole() && comm_shared_arena(comm->context->shared)->is_contended)
    comm_leave_contended_arena(comm->context->shared);
  if (request->kind == REQUEST_COLLECTIVE) {
    choose_algorithm(comm, &request->call);
    executor_submit(request);
  } else {
    p2p_submit(request);
  }
}

ecclResult_t comm_run(struct ecclComm *comm, struct request *request, struct error *error) {
  TRY(comm_check_usable(comm, error));
  if (progress_check_may_block(error)) {
    if (request->kind == REQUEST_COLLECTIVE)
      order_skip(comm->context);
    return error->result;
  }
  comm_submit(comm, request);
  return progress_run(request, error);
}
