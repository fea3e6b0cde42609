#include "comm/split.h"

#include "comm/shrink.h"
#include "fault/fault.h"

#include <stdlib.h>

struct split_entry {
  int32_t color, key, parent_rank;
  int32_t unused; /* in place of padding, which would be sent uninitialised */
  struct peer_info info;
};

struct split {
  const struct comm_create *create;
  struct ecclComm *comm; /* NULL for ECCL_SPLIT_NOCOLOR */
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

/* For a failure on this rank alone. The other ranks would otherwise wait in the split until their
 * timeout. */
static ecclResult_t fail_parent(struct ecclComm *parent, struct error *error) {
  struct error for_all;
  /* ecclInvalidArgument would tell the user that the parent is still usable. */
  if (error->result == ecclInvalidArgument)
    error->result = ecclInvalidUsage;
  error_describe(&for_all, error->result, "rank %d could not split: %s",
                 parent->context->shared->parent.rank, error->text);
  if (!parent->context->shared->closed)
    fault_raise(parent->context, &for_all);
  return error->result;
}

static void copy_what_bootstrap_learnt(struct peer_info *info, const struct peer_table *parent) {
  const struct peer_info *old = &parent->infos[parent->rank];
  struct address_list addresses = listen_address_list(&old->listen_address);
  if (old->listen_address.is_confirmed)
    listen_address_confirm(&info->listen_address, &addresses.items[0]);
  info->round_trip_us = old->round_trip_us;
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
    copy_what_bootstrap_learnt(&own.info, &parent->context->shared->table);
  }
  TRY(comm_all_gather(parent, COLLECTIVE_SPLIT, &own, split->entries, sizeof own, error));
  if (split->comm && bind_to_color(split, error))
    return fail_parent(parent, error);
  /* An empty all-gather serves as a barrier: no rank may send to a rank that is not yet bound. */
  return comm_all_gather(parent, COLLECTIVE_SPLIT, &own, split->entries, 0, error);
}

static ecclResult_t split_parent(const struct comm_create *create, struct error *error) {
  size_t size = (size_t)create->parent->context->size;
  struct split split = {.create = create,
                        .entries = malloc(size * sizeof *split.entries),
                        .infos = malloc(size * sizeof *split.infos)};
  ecclResult_t result = exchange(&split, error);
  free(split.entries);
  free(split.infos);
  return comm_create_finish(create, split.comm, result, error);
}

ecclResult_t split_run(struct comm_create *create, struct error *error) {
  struct ecclComm *parent = create->parent;
  if (!parent->is_revoked_here)
    return split_parent(create, error);

  /* A revoked parent runs no collectives. So copy it, by a shrink that excludes no rank, and split
   * the copy. */
  struct comm_create split = *create;
  struct comm_create shrink = *create;
  shrink.result = &split.parent;
  shrink.options.preferences = parent->selector.preferences;
  shrink.options.preferences.tuning = NULL; /* each communicator loads and frees its own */
  TRY(shrink_run(&shrink, error));
  parent->copy = split.parent;
  /* An abort during the shrink could not yet find the copy. */
  if (parent->context->shared->closing)
    fault_abort(parent->copy->context->shared);
  ecclResult_t result = split_parent(&split, error);
  parent->copy = NULL;
  comm_close(split.parent);
  return result;
}
