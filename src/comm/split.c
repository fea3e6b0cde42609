/* A split swaps cards over its parent, where an initialisation would go to the root of an id. */
#include "base/lock.h"
#include "comm/shrink.h"
#include "fault/fault.h"
#include "stream/group.h"

#include <stdlib.h>

struct application {
  int32_t color, key, parent_rank;
  int32_t unused;
  struct card card;
};

struct split {
  const struct setup *setup;
  struct ecclComm *comm; /* NULL without a color */
  struct application *applications;
  struct card *cards;
};

static int compare_applications(const void *first, const void *second) {
  const struct application *a = first;
  const struct application *b = second;
  if (a->key != b->key)
    return a->key < b->key ? -1 : 1;
  return a->parent_rank - b->parent_rank;
}

static ecclResult_t bind_to_color(struct split *split, struct error *error) {
  const struct ecclComm *parent = split->setup->parent;
  size_t count = (size_t)parent->context->size;
  qsort(split->applications, count, sizeof *split->applications, compare_applications);
  int size = 0;
  int rank = 0;
  for (const struct application *next = split->applications; count--; next++) {
    if (next->parent_rank == parent->context->rank)
      rank = size;
    if (next->color == split->setup->split.color)
      split->cards[size++] = next->card;
  }
  return comm_bind(split->comm, rank, size, split->cards, parent->selector.layout.crowding, error);
}

/* The others are inside the split, and would wait for this rank until their deadline. */
static ecclResult_t fail_parent(struct ecclComm *parent, struct error *error) {
  struct error shared;
  /* That result would promise a parent that is still usable. */
  if (error->result == ecclInvalidArgument)
    error->result = ecclInvalidUsage;
  error_describe(&shared, error->result, "rank %d could not split: %s",
                 parent->context->family->parent.rank, error->text);
  if (!parent->context->family->closed)
    failure_raise(parent->context, &shared);
  return error->result;
}

static ecclResult_t exchange(struct split *split, struct error *error) {
  const struct setup *setup = split->setup;
  struct ecclComm *parent = setup->parent;
  TRY(comm_check_usable(parent, error));
  struct application own = {
      .color = setup->split.color, .key = setup->split.key, .parent_rank = parent->context->rank};
  if (!split->applications || !split->cards) {
    (void)error_no_memory(error);
    return fail_parent(parent, error);
  }
  if (own.color != ECCL_SPLIT_NOCOLOR) {
    if (comm_open(&setup->settings, &setup->options, &split->comm, error))
      return fail_parent(parent, error);
    own.card = *comm_card(split->comm);
  }
  TRY(setup_gather(parent, COLLECTIVE_SPLIT, &own, split->applications, sizeof own, error));
  if (split->comm && bind_to_color(split, error))
    return fail_parent(parent, error);
  /* No rank may send to one that is not yet bound. */
  return setup_gather(parent, COLLECTIVE_SPLIT, &own, split->applications, 0, error);
}

static ecclResult_t run_split(struct setup *setup, struct error *error) {
  size_t size = (size_t)setup->parent->context->size;
  struct split split = {.setup = setup,
                        .applications = malloc(size * sizeof *split.applications),
                        .cards = malloc(size * sizeof *split.cards)};
  library_lock();
  ecclResult_t result = exchange(&split, error);
  if (split.comm && result == ecclSuccess)
    result = family_launch(split.comm->context->family, error);
  if (result == ecclSuccess)
    *setup->result = split.comm;
  else if (split.comm)
    comm_close(split.comm);
  library_unlock();
  free(split.applications);
  free(split.cards);
  return result;
}

/* A revoked parent runs no collective, so a copy of it is split instead. */
static ecclResult_t split_copy(struct setup *setup, struct error *error) {
  struct ecclComm *parent = setup->parent;
  struct setup of_copy = *setup;
  struct setup copying = *setup;
  copying.result = &of_copy.parent;
  copying.options.preferences = parent->selector.preferences;
  TRY(shrink_run(&copying, error));
  library_lock();
  parent->copy = of_copy.parent;
  if (parent->context->family->closing)
    failure_abort(parent->copy->context->family);
  library_unlock();
  ecclResult_t result = run_split(&of_copy, error);
  library_lock();
  parent->copy = NULL;
  comm_close(of_copy.parent);
  library_unlock();
  return result;
}

static ecclResult_t run_split_or_copy(struct setup *setup, struct error *error) {
  library_lock();
  comm_hold(setup->parent);
  bool is_revoked = setup->parent->is_revoked_here;
  library_unlock();
  ecclResult_t result = (is_revoked ? split_copy : run_split)(setup, error);
  library_lock();
  comm_drop(setup->parent);
  library_unlock();
  return result;
}

static ecclResult_t check_split(struct setup *setup, const ecclConfig_t *config,
                                struct error *error) {
  if (!setup->parent || !setup->result)
    return error_set(error, ecclInvalidArgument, "%s is NULL", setup->parent ? "newcomm" : "comm");
  *setup->result = NULL;
  if (setup->split.color < ECCL_SPLIT_NOCOLOR)
    return error_set(error, ecclInvalidArgument,
                     "color is %d, and must be ECCL_SPLIT_NOCOLOR or not negative",
                     setup->split.color);
  return setup_configure(setup, config, error);
}

ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm,
                           const ecclConfig_t *config) {
  struct setup setup = {.call = __func__,
                        .run = run_split_or_copy,
                        .result = newcomm,
                        .parent = comm,
                        .is_collective = true,
                        .split = {color, key}};
  struct error error;
  if (check_split(&setup, config, &error))
    return group_reject(__func__, comm, true, &error);
  return group_set_up(&setup);
}
