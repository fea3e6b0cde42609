/* A split swaps cards over its parent, where an initialisation would go to the root of an id. */
#include "api/group.h"
#include "base/lock.h"
#include "comm/shrink.h"
#include "fault/fault.h"

#include <stdlib.h>

struct split_entry {
  int32_t color, key, parent_rank;
  int32_t unused;
  struct peer_info info;
};

struct split {
  const struct comm_create *create;
  struct ecclComm *comm; /* NULL without a color */
  struct split_entry *entries;
  struct peer_info *infos;
};

static int compare_entries(const void *first, const void *second) {
  const struct split_entry *a = first;
  const struct split_entry *b = second;
  if (a->key != b->key)
    return a->key < b->key ? -1 : 1;
  return a->parent_rank - b->parent_rank;
}

static ecclResult_t bind_to_color(struct split *split, struct error *error) {
  const struct ecclComm *parent = split->create->parent;
  size_t count = (size_t)parent->context->size;
  qsort(split->entries, count, sizeof *split->entries, compare_entries);
  int size = 0;
  int rank = 0;
  for (const struct split_entry *next = split->entries; count--; next++) {
    if (next->parent_rank == parent->context->rank)
      rank = size;
    if (next->color == split->create->split.color)
      split->infos[size++] = next->info;
  }
  return comm_bind(split->comm, rank, size, split->infos,
                   parent->selector.topology.oversubscription, error);
}

/* The others are inside the split, and would wait for this rank until their deadline. */
static ecclResult_t fail_parent(struct ecclComm *parent, struct error *error) {
  struct error for_all;
  /* That result would promise a parent that is still usable. */
  if (error->result == ecclInvalidArgument)
    error->result = ecclInvalidUsage;
  error_describe(&for_all, error->result, "rank %d could not split: %s",
                 parent->context->shared->parent.rank, error->text);
  if (!parent->context->shared->closed)
    fault_raise(parent->context, &for_all);
  return error->result;
}

static ecclResult_t exchange(struct split *split, struct error *error) {
  const struct comm_create *create = split->create;
  struct ecclComm *parent = create->parent;
  TRY(comm_check_usable(parent, error));
  struct split_entry own = {
      .color = create->split.color, .key = create->split.key, .parent_rank = parent->context->rank};
  if (!split->entries || !split->infos) {
    (void)error_no_memory(error);
    return fail_parent(parent, error);
  }
  if (own.color != ECCL_SPLIT_NOCOLOR) {
    if (comm_open(&create->settings, &create->options, &split->comm, error))
      return fail_parent(parent, error);
    own.info = *comm_peer_info(split->comm);
  }
  TRY(comm_all_gather(parent, COLLECTIVE_SPLIT, &own, split->entries, sizeof own, error));
  if (split->comm && bind_to_color(split, error))
    return fail_parent(parent, error);
  /* No rank may send to one that is not yet bound. */
  return comm_all_gather(parent, COLLECTIVE_SPLIT, &own, split->entries, 0, error);
}

static ecclResult_t run_split(struct comm_create *create, struct error *error) {
  size_t size = (size_t)create->parent->context->size;
  struct split split = {.create = create,
                        .entries = malloc(size * sizeof *split.entries),
                        .infos = malloc(size * sizeof *split.infos)};
  library_lock();
  ecclResult_t result = exchange(&split, error);
  if (split.comm && result == ecclSuccess)
    result = comm_connect(split.comm, error);
  if (result == ecclSuccess)
    *create->result = split.comm;
  else if (split.comm)
    comm_close(split.comm);
  library_unlock();
  free(split.entries);
  free(split.infos);
  return result;
}

/* A revoked parent runs no collective, so a copy of it is split instead. */
static ecclResult_t split_copy(struct comm_create *create, struct error *error) {
  struct ecclComm *parent = create->parent;
  struct comm_create of_copy = *create;
  struct comm_create copying = *create;
  copying.result = &of_copy.parent;
  copying.options.preferences = parent->selector.preferences;
  TRY(shrink_run(&copying, error));
  library_lock();
  parent->copy = of_copy.parent;
  if (parent->context->shared->closing)
    fault_abort(parent->copy->context->shared);
  library_unlock();
  ecclResult_t result = run_split(&of_copy, error);
  library_lock();
  parent->copy = NULL;
  comm_close(of_copy.parent);
  library_unlock();
  return result;
}

static ecclResult_t run_split_or_copy(struct comm_create *create, struct error *error) {
  library_lock();
  comm_hold(create->parent);
  bool is_revoked = create->parent->is_revoked_here;
  library_unlock();
  ecclResult_t result = (is_revoked ? split_copy : run_split)(create, error);
  library_lock();
  comm_drop(create->parent);
  library_unlock();
  return result;
}

static ecclResult_t check_split(struct comm_create *create, const ecclConfig_t *config,
                                struct error *error) {
  if (!create->parent || !create->result)
    return error_set(error, ecclInvalidArgument, "%s is NULL", create->parent ? "newcomm" : "comm");
  *create->result = NULL;
  if (create->split.color < ECCL_SPLIT_NOCOLOR)
    return error_set(error, ecclInvalidArgument,
                     "color is %d, and must be ECCL_SPLIT_NOCOLOR or not negative",
                     create->split.color);
  return comm_create_configure(create, config, error);
}

ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm,
                           const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__,
                               .run = run_split_or_copy,
                               .result = newcomm,
                               .parent = comm,
                               .is_collective = true,
                               .split = {color, key}};
  struct error error;
  if (check_split(&create, config, &error))
    return group_reject(__func__, comm, true, &error);
  return group_create_comm(&create);
}
