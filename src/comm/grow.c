/* A grow is an initialisation whose first ranks are those of an existing communicator. */
#include "api/group.h"
#include "api/report.h"
#include "base/lock.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/root.h"
#include "comm/join.h"
#include "fault/fault.h"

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

static ecclResult_t share_id(struct comm_create *create, struct error *error) {
  int count = create->parent->context->size;
  ecclUniqueId *ids = malloc((size_t)count * sizeof *ids);
  library_lock();
  ecclResult_t result = ids ? comm_all_gather(create->parent, COLLECTIVE_GROW, &create->init.id,
                                              ids, sizeof *ids, error)
                            : error_no_memory(error);
  library_unlock();
  if (result == ecclSuccess)
    result = choose_id(ids, count, &create->init.id, error);
  free(ids);
  return result;
}

/* The root knows nothing of a member that dies on its way there. */
static ecclResult_t check_members(void *parent, struct error *error) {
  library_lock();
  const struct error *failure = fault_known_error(((struct ecclComm *)parent)->context);
  ecclResult_t result = failure->result;
  if (result != ecclSuccess)
    *error = *failure;
  library_unlock();
  return result;
}

static ecclResult_t grow_as_member(struct comm_create *create, struct error *error) {
  if (share_id(create, error))
    return is_given(&create->init.id) ? report_failure(create, error) : error->result;
  create->monitor = (struct bootstrap_monitor){check_members, create->parent};
  return join_run(create, error);
}

static ecclResult_t run_grow(struct comm_create *create, struct error *error) {
  library_lock();
  comm_hold(create->parent);
  library_unlock();
  ecclResult_t result = grow_as_member(create, error);
  library_lock();
  comm_drop(create->parent);
  library_unlock();
  return result;
}

static ecclResult_t check_grow(struct comm_create *create, const ecclUniqueId *id,
                               struct error *error) {
  if (create->parent) {
    const struct comm_context *parent = create->parent->context;
    if (create->init.rank != -1 && create->init.rank != parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank is %d, but a member keeps its rank and passes -1", create->init.rank);
    if (create->init.size < parent->size)
      return error_set(error, ecclInvalidArgument,
                       "nranks is %d, but the communicator already has %d", create->init.size,
                       parent->size);
    create->init.rank = parent->rank;
  } else if (!id) {
    return error_set(error, ecclInvalidArgument, "id is NULL, but a newcomer needs it");
  }
  TRY(join_check_rank(create->init.rank, create->init.size, error));
  if (!id)
    return ecclSuccess;
  create->init.id = *id;
  return id_check(id, error);
}

ecclResult_t ecclCommGrow(ecclComm_t comm, int nranks, const ecclUniqueId *id, int rank,
                          ecclComm_t *newcomm, const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__,
                               .run = comm ? run_grow : join_run,
                               .result = newcomm,
                               .parent = comm,
                               .is_collective = comm != NULL,
                               .init = {.rank = rank, .size = nranks}};
  struct error error;
  init_configure(&create, config);
  if (check_grow(&create, id, &error))
    return group_reject(__func__, comm, true, &error);
  return group_create_comm(&create);
}
