/* A grow is an initialisation whose first ranks are those of an existing communicator. */
#include "api/report.h"
#include "base/lock.h"
#include "bootstrap/rendezvous.h"
#include "bootstrap/root.h"
#include "comm/init.h"
#include "stream/group.h"

#include <stdlib.h>

ecclResult_t ecclCommGetUniqueId(ecclComm_t comm, ecclUniqueId *id) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, id);
  struct settings settings;
  struct error error;
  if (settings_read(&settings, &error) || root_start(&settings, id, &error))
    return report_rejection(__func__, comm, &error);
  return ecclSuccess;
}

static bool is_given(const ecclUniqueId *id) {
  return memcmp(id, &(ecclUniqueId){{0}}, sizeof *id) != 0;
}

static ecclResult_t choose_id(const ecclUniqueId *ids, int count, ecclUniqueId *id,
                              struct error *error) {
  int first = -1;
  for (int rank = 0; rank < count; rank++) {
    if (first < 0 && is_given(&ids[rank]))
      first = rank;
    else if (is_given(&ids[rank]) && memcmp(&ids[rank], &ids[first], sizeof *id) != 0)
      return error_set(error, ecclInvalidUsage, "rank %d and rank %d pass different ids", first,
                       rank);
  }
  if (first < 0)
    return error_set(error, ecclInvalidUsage,
                     "no rank passes an id; one must, from ecclCommGetUniqueId");
  *id = ids[first];
  return ecclSuccess;
}

static ecclResult_t share_id(struct setup *setup, struct error *error) {
  int count = setup->parent->context->size;
  ecclUniqueId *ids = malloc((size_t)count * sizeof *ids);
  library_lock();
  ecclResult_t result =
      ids ? setup_gather(setup->parent, COLLECTIVE_GROW, &setup->init.id, ids, sizeof *ids, error)
          : error_no_memory(error);
  library_unlock();
  if (result == ecclSuccess)
    result = choose_id(ids, count, &setup->init.id, error);
  free(ids);
  return result;
}

/* The root knows nothing of a member that dies on its way there. */
static ecclResult_t check_members(void *parent, struct error *error) {
  library_lock();
  const struct error *failure = context_known_error(((struct ecclComm *)parent)->context);
  ecclResult_t result = failure->result;
  if (result != ecclSuccess)
    *error = *failure;
  library_unlock();
  return result;
}

static ecclResult_t grow_as_member(struct setup *setup, struct error *error) {
  if (share_id(setup, error))
    return is_given(&setup->init.id) ? init_withdraw(setup, error) : error->result;
  setup->watch = (struct watch){check_members, setup->parent};
  return init_join(setup, error);
}

static ecclResult_t run_grow(struct setup *setup, struct error *error) {
  library_lock();
  comm_hold(setup->parent);
  library_unlock();
  ecclResult_t result = grow_as_member(setup, error);
  library_lock();
  comm_drop(setup->parent);
  library_unlock();
  return result;
}

static ecclResult_t check_grow(struct setup *setup, const ecclUniqueId *id, struct error *error) {
  if (setup->parent) {
    const struct context *parent = setup->parent->context;
    if (setup->init.rank != -1 && setup->init.rank != parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank is %d, but a member keeps its rank and passes -1", setup->init.rank);
    if (setup->init.size < parent->size)
      return error_set(error, ecclInvalidArgument,
                       "nranks is %d, but the communicator already has %d", setup->init.size,
                       parent->size);
    setup->init.rank = parent->rank;
  } else if (!id) {
    return error_set(error, ecclInvalidArgument, "id is NULL, but a newcomer needs it");
  }
  TRY(init_check_place(setup->init.rank, setup->init.size, error));
  if (!id)
    return ecclSuccess;
  setup->init.id = *id;
  return rendezvous_check_id(id, error);
}

ecclResult_t ecclCommGrow(ecclComm_t comm, int nranks, const ecclUniqueId *id, int rank,
                          ecclComm_t *newcomm, const ecclConfig_t *config) {
  struct setup setup = {.call = __func__,
                        .run = comm ? run_grow : init_join,
                        .result = newcomm,
                        .parent = comm,
                        .is_collective = comm != NULL,
                        .init = {.rank = rank, .size = nranks}};
  struct error error;
  init_configure(&setup, config);
  if (check_grow(&setup, id, &error))
    return group_reject(__func__, comm, true, &error);
  return group_set_up(&setup);
}
