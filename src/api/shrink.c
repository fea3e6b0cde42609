/* A shrink is an initialisation among the survivors, whose id travels through their council. */
#include "api/group.h"
#include "api/init.h"
#include "api/report.h"
#include "base/lock.h"
#include "bootstrap/root.h"
#include "engine/council.h"
#include "engine/failure.h"
#include "engine/progress.h"

#include <stdlib.h>

/* A failed rendezvous knows only who gave up. This is the council's time to learn why. */
#define INQUEST_TIME (700 * MILLISECOND)

ecclResult_t ecclCommGetFailedRanks(ecclComm_t comm, int *ranks, int capacity, int *count) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, count);
  if (capacity > 0)
    REQUIRE(comm, ranks);
  *count = 0;
  library_lock();
  const struct context *context = comm->context;
  for (int rank = 0; rank < context->size; rank++)
    if (context->family->departures.fates[context_family_rank(context, rank)] == FATE_DEAD &&
        (*count)++ < capacity)
      ranks[*count - 1] = rank;
  library_unlock();
  return ecclSuccess;
}

struct shrink {
  struct setup *setup;
  struct council council;
  struct idle_function idle; /* the user's */
  struct error verdict;      /* why the rendezvous was cut short */
};

static bool is_excluded(const struct setup *setup, int rank) {
  return setup->shrink.excluded[rank / 8] >> rank % 8 & 1;
}

/* Stands in for the idle function. */
static int keep_watch(void *argument) {
  struct shrink *shrink = argument;
  if (shrink->idle.call && shrink->idle.call(shrink->idle.argument))
    return error_set(&shrink->verdict, ecclInvalidUsage,
                     "rank %d was cancelled by its idle function",
                     shrink->council.survivors[shrink->council.place]);
  library_lock();
  ecclResult_t result = council_check(&shrink->council, &shrink->verdict);
  progress_hand_over();
  library_unlock();
  return result != ecclSuccess;
}

/* Without the lock. */
static ecclResult_t watch_for_a_moment(struct shrink *shrink, struct error *error) {
  if (keep_watch(shrink)) {
    *error = shrink->verdict;
    return error->result;
  }
  library_lock();
  progress_nap(NULL, NULL);
  library_unlock();
  return ecclSuccess;
}

static ecclResult_t obtain_id(struct shrink *shrink, struct error *error) {
  struct setup *setup = shrink->setup;
  struct council *council = &shrink->council;
  int64_t deadline = clock_deadline(council->opened_at, setup->options.timeout_ms);
  for (bool has_id = false; !has_id;) {
    if (council->place == 0)
      return root_start(&setup->settings, &setup->init.id, error);
    TRY(watch_for_a_moment(shrink, error));
    library_lock();
    has_id = council_take_id(council, &setup->init.id);
    library_unlock();
    if (!has_id && clock_now() >= deadline)
      return error_set(error, ecclTimeout, "timed out after %g s, waiting for rank %d to shrink",
                       setup->options.timeout_ms / 1e3, council_superior(council));
  }
  return ecclSuccess;
}

static ecclResult_t reunite(struct shrink *shrink, struct error *error) {
  struct setup *setup = shrink->setup;
  TRY(obtain_id(shrink, error));
  library_lock();
  if (!shrink->council.family->closed)
    council_pass_id(&shrink->council, &setup->init.id);
  library_unlock();
  setup->watch = (struct idle_function){keep_watch, shrink};
  if (init_join(setup, error) == ecclSuccess)
    return ecclSuccess;
  if (shrink->verdict.result)
    *error = shrink->verdict;
  int64_t deadline =
      shrink->verdict.result || error->result == ecclTimeout ? 0 : clock_now() + INQUEST_TIME;
  while (clock_now() < deadline)
    TRY(watch_for_a_moment(shrink, error));
  return error->result;
}

static ecclResult_t convene(struct shrink *shrink, int *survivors, struct error *error) {
  struct setup *setup = shrink->setup;
  struct context *parent = setup->parent->context;
  TRY(comm_check_generation(setup->parent, error));
  struct council *council = &shrink->council;
  *council = (struct council){parent->family, survivors, .size = 0};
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

static ecclResult_t run_shrink(struct setup *setup, struct error *error) {
  struct shrink shrink = {.setup = setup, .idle = setup->options.idle};
  int *survivors = malloc((size_t)setup->parent->context->size * sizeof *survivors);
  library_lock();
  comm_hold(setup->parent);
  ecclResult_t result = survivors ? convene(&shrink, survivors, error) : error_no_memory(error);
  if (result == ecclSuccess) {
    library_unlock();
    error->result = result = reunite(&shrink, error);
    library_lock();
    if (!shrink.council.family->closed)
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
  struct setup setup = {.call = __func__, .run = run_shrink, .result = newcomm, .parent = comm};
  struct error error;
  if (check_shrink(&setup, excluded, nexcluded, flags, &error) ||
      setup_configure(&setup, config, &error))
    return group_reject(__func__, comm, false, &error);
  return group_set_up(&setup);
}
