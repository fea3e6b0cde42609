#include "comm/grow.h"

#include "base/lock.h"
#include "comm/join.h"
#include "fault/fault.h"

#include <stdlib.h>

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
                     "no rank passes an id; at least one must pass an id from ecclCommGetUniqueId");
  *id = ids[first];
  return ecclSuccess;
}

static ecclResult_t share_id(struct comm_create *create, struct error *error) {
  int count = create->parent->context->size;
  ecclUniqueId *ids = malloc((size_t)count * sizeof *ids);
  if (!ids) {
    TRY(comm_check_usable(create->parent, error));
    /* The other members would otherwise wait in the all-gather until their timeout. */
    fault_no_memory(create->parent->context);
    return error_no_memory(error);
  }
  ecclResult_t result =
      comm_all_gather(create->parent, COLLECTIVE_GROW, &create->join.id, ids, sizeof *ids, error);
  if (result == ecclSuccess)
    result = choose_id(ids, count, &create->join.id, error);
  free(ids);
  return result;
}

/* The root cannot notice a member that dies before it has connected, but the parent can. */
static ecclResult_t check_members(void *parent, struct error *error) {
  library_lock();
  const struct error *failure = fault_known_error(((struct ecclComm *)parent)->context);
  ecclResult_t result = failure->result;
  if (result != ecclSuccess)
    *error = *failure;
  library_unlock();
  return result;
}

ecclResult_t grow_run(struct comm_create *create, struct error *error) {
  if (share_id(create, error))
    comm_create_note_error(create, error);
  else
    create->join.monitor = (struct bootstrap_monitor){check_members, create->parent};
  return join_run(create, error);
}
