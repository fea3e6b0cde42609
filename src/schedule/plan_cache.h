/* A communicator's recent short calls, each with its route (see schedule/cached_plan.h). A blocking
 * call with the arguments of one of them, but for its buffers, needs no checks but on those. */
#ifndef ECCL_SCHEDULE_PLAN_CACHE_H
#define ECCL_SCHEDULE_PLAN_CACHE_H

#include "stream/operation.h"

/* The arguments of a collective with even counts, without its buffers. */
struct shortcut_key {
  size_t count;
  uint64_t what, how;
};

static inline struct shortcut_key shortcut_key(enum collective collective, size_t count,
                                               ecclDataType_t type, ecclRedOp_t op, int root) {
  return (struct shortcut_key){count, (uint64_t)collective << 32 | (uint32_t)type,
                               (uint64_t)(uint32_t)root << 32 | (uint32_t)op};
}

/* With the library lock. Each runs a blocking call. The first returns ecclInProgress, having done
 * nothing, if there is no shortcut for it; the second makes one where it can. */
ecclResult_t shortcut_take(struct ecclComm *comm, const struct shortcut_key *key, const void *send,
                           void *recv, struct error *error);
ecclResult_t shortcut_run_and_learn(struct operation *operation, const struct shortcut_key *key,
                                    struct error *error);
void shortcuts_free(struct ecclComm *comm);

#endif
