#include "api/shrink.h"

#include "api/group.h"
#include "api/init.h"
#include "base/lock.h"
#include "bootstrap/root.h"
#include "engine/council.h"
#include "engine/failure.h"
#include "engine/progress.h"

#include <stdlib.h>

/* A failed rendezvous knows only who gave up. This is the council's time to learn why. */
#define INQUEST_TIME (700 * MILLISECOND)

struct shrink {
  struct setup *setup;
  struct council council;
  struct patience patience; /* calls the idle function outside the rendezvous */
  bool is_explained;        /* the council has said why it fails */
};

static bool is_excluded(const struct setup *setup, int rank) {
  return setup->shrink.excluded[rank / 8] >> rank % 8 & 1;
}

static ecclResult_t keep_watch(void *argument, struct error *error) {
  struct shrink *shrink = argument;
  library_lock();
  ecclResult_t result = council_check(&shrink->council, error);
  progress_hand_over();
  library_unlock();
  shrink->is_explained = result != ecclSuccess;
  return result;
}

static ecclResult_t describe_cancellation(const struct council *council, struct error *error) {
  return error_set(error, ecclInvalidUsage, "rank %d was cancelled by its idle function",
                   council->survivors[council->place]);
}

/* Sleeps for a moment without the lock; false once the shrink's patience is at an end. */
static bool nap(struct shrink *shrink) {
  if (!patience_next(&shrink->patience))
    return false;
  library_lock();
  if (!shrink->council.has_id)
    progress_nap(NULL, NULL);
  library_unlock();
  return true;
}

static bool take_id(struct shrink *shrink) {
  library_lock();
  bool has_id = shrink->council.has_id;
  shrink->setup->init.id = shrink->council.id;
  library_unlock();
  return has_id;
}

static ecclResult_t await_id(struct shrink *shrink, struct error *error) {
  const struct council *council = &shrink->council;
  /* The rank next to the one that is missing can name it, so let it speak first. */
  shrink->patience.deadline =
      clock_deadline(council->opened_at + INQUEST_TIME, council->timeout_ms);
  while (!take_id(shrink)) {
    if (!nap(shrink))
      return shrink->patience.cancelled
                 ? describe_cancellation(council, error)
                 : error_set(error, ecclTimeout, "timed out after %g s, waiting for rank %d",
                             council->timeout_ms / 1e3, council->survivors[0]);
    TRY(keep_watch(shrink, error));
  }
  return ecclSuccess;
}

static ecclResult_t make_id(struct shrink *shrink, struct error *error) {
  struct setup *setup = shrink->setup;
  TRY(root_start(&setup->settings, &setup->init.id, error));
  library_lock();
  council_pass_id(&shrink->council, &setup->init.id);
  library_unlock();
  return ecclSuccess;
}

/* Replaces the error of a rendezvous, whose ranks are those of the new communicator. */
static ecclResult_t hold_inquest(struct shrink *shrink, struct error *error) {
  library_lock();
  bool is_named = error->result == ecclTimeout && council_call_roll(&shrink->council, error);
  library_unlock();
  if (is_named || shrink->is_explained)
    return error->result;
  if (error_is_cancellation(error))
    return describe_cancellation(&shrink->council, error);
  if (error->result == ecclSystemError) {
    error_describe(error, ecclSystemError, "rank %d could not shrink: %s",
                   shrink->council.survivors[shrink->council.place], error->text);
    return ecclSystemError;
  }
  shrink->patience.deadline = clock_now() + INQUEST_TIME;
  do
    TRY(keep_watch(shrink, error));
  while (patience_pause(&shrink->patience));
  error_describe(error, error->result, "%s (ranks as in the new communicator)", error->text);
  return error->result;
}

static ecclResult_t reunite(struct shrink *shrink, struct error *error) {
  struct setup *setup = shrink->setup;
  TRY(keep_watch(shrink, error));
  TRY((shrink->council.place == 0 ? make_id : await_id)(shrink, error));
  setup->watch = (struct watch){keep_watch, shrink};
  if (init_join(setup, error) == ecclSuccess)
    return ecclSuccess;
  root_dismiss(&setup->init.id);
  return hold_inquest(shrink, error);
}

static ecclResult_t convene(struct shrink *shrink, int *survivors, struct error *error) {
  struct setup *setup = shrink->setup;
  struct context *parent = setup->parent->context;
  TRY(comm_check_generation(setup->parent, error));
  struct council *council = &shrink->council;
  *council = (struct council){parent->family, survivors, .timeout_ms = setup->options.timeout_ms};
  for (int rank = 0; rank < parent->size; rank++) {
    if (rank == parent->rank)
      council->place = council->size;
    if (!is_excluded(setup, rank))
      survivors[council->size++] = rank;
  }
  setup->init.rank = council->place;
  setup->init.size = council->size;
  if (setup->shrink.aborts)
    failure_cancel(parent, "shrank the communicator with ECCL_SHRINK_ABORT");
  return council_open(council, error);
}

ecclResult_t shrink_run(struct setup *setup, struct error *error) {
  struct shrink shrink = {.setup = setup, .patience.idle = setup->options.idle};
  int *survivors = malloc((size_t)setup->parent->context->size * sizeof *survivors);
  library_lock();
  comm_hold(setup->parent);
  ecclResult_t result = survivors ? convene(&shrink, survivors, error) : error_no_memory(error);
  if (result == ecclSuccess) {
    library_unlock();
    error->result = result = reunite(&shrink, error);
    library_lock();
    council_close(&shrink.council, error);
  }
  comm_drop(setup->parent);
  library_unlock();
  free(survivors);
  return result;
}

static ecclResult_t check_shrink(struct setup *setup, const int *excluded, int count, int flags,
                                 struct error *error) {
  if (!setup->parent || !setup->result)
    return error_set(error, ecclInvalidArgument, "%s is NULL", setup->parent ? "newcomm" : "comm");
  *setup->result = NULL;
  const struct context *parent = setup->parent->context;
  if (parent->is_pair)
    return error_set(error, ecclInvalidArgument, "a pair cannot be shrunk; shrink its parent");
  if (flags != ECCL_SHRINK_DEFAULT && flags != ECCL_SHRINK_ABORT)
    return error_set(error, ecclInvalidArgument,
                     "flags is %d, and must be ECCL_SHRINK_DEFAULT or ECCL_SHRINK_ABORT", flags);
  if (count < 0 || (count && !excluded))
    return error_set(error, ecclInvalidArgument, "excluded must hold nexcluded (%d) ranks", count);
  for (int i = 0; i < count; i++) {
    TRY(init_check_place(excluded[i], parent->size, error));
    if (excluded[i] == parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank %d excludes itself; only the ranks that stay make this call",
                       parent->rank);
    setup->shrink.excluded[excluded[i] / 8] |= (uint8_t)(1 << excluded[i] % 8);
  }
  setup->shrink.aborts = flags == ECCL_SHRINK_ABORT;
  return ecclSuccess;
}

ecclResult_t ecclCommShrink(ecclComm_t comm, const int *excluded, int nexcluded,
                            ecclComm_t *newcomm, const ecclConfig_t *config, int flags) {
  struct setup setup = {.call = __func__, .run = shrink_run, .result = newcomm, .parent = comm};
  struct error error;
  if (check_shrink(&setup, excluded, nexcluded, flags, &error) ||
      setup_configure(&setup, config, &error))
    return group_reject(__func__, comm, false, &error);
  return group_set_up(&setup);
}
