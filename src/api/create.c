/* The entry points that create communicators, and the ids for them. Most of them describe their
 * work in a struct comm_create, which runs at once or at the end of the group. */
#include "api/group.h"
#include "api/report.h"
#include "bootstrap/root.h"
#include "bootstrap/static_id.h"
#include "comm/from_env.h"
#include "comm/grow.h"
#include "comm/join.h"
#include "comm/shrink.h"
#include "comm/split.h"
#include "core/progress.h"

static ecclResult_t reject(const struct comm_create *create, const struct error *error) {
  return group_reject(create->call, create->parent, create->is_collective, error);
}

static ecclResult_t submit(struct comm_create *create) {
  if (create->error.result) {
    comm_create_cancel(create);
    return group_reject(create->call, create->parent, false, &create->error);
  }
  struct error error;
  library_lock();
  ecclResult_t result = progress_check_may_block(&error);
  library_unlock();
  if (result != ecclSuccess)
    return reject(create, &error);
  struct group *group = group_current();
  if (group)
    return comm_create_append(&group->creates, create, &error) ? reject(create, &error)
                                                               : ecclSuccess;
  /* The error does not go to the parent, which another thread may have aborted meanwhile. */
  return report_result(create->call, NULL, comm_create_run(create, &error), &error);
}

/* ---- Unique ids ---- */

static ecclResult_t make_id(const struct settings *settings, ecclUniqueId *id,
                            struct error *error) {
  return (*settings->comm_id ? static_id_from_settings : root_start)(settings, id, error);
}

ecclResult_t ecclGetUniqueId(ecclUniqueId *id) {
  REQUIRE(NULL, id);
  struct settings settings;
  struct error error;
  if (settings_read(&settings, &error) || make_id(&settings, id, &error))
    return report_rejection(__func__, NULL, &error);
  return ecclSuccess;
}

ecclResult_t ecclGetUniqueIdConfig(ecclUniqueId *id, const ecclConfig_t *config) {
  REQUIRE(NULL, id);
  struct comm_create create = {0};
  struct error error;
  if (comm_create_configure(&create, config, &error) || make_id(&create.settings, id, &error))
    return report_rejection(__func__, NULL, &error);
  return ecclSuccess;
}

ecclResult_t ecclCommGetUniqueId(ecclComm_t comm, ecclUniqueId *id) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, id);
  struct comm_create create = {.parent = comm};
  struct error error;
  if (comm_create_configure(&create, NULL, &error) || root_start(&create.settings, id, &error))
    return report_rejection(__func__, comm, &error);
  return ecclSuccess;
}

/* ---- Initialisation and grow ---- */

/* Leaves an error in the request, which is submitted all the same to tell the other ranks. */
static void configure_join(struct comm_create *create, const char *result_name,
                           const ecclConfig_t *config) {
  comm_create_configure(create, config, &create->error);
  if (create->result)
    *create->result = NULL;
  else
    error_describe(&create->error, ecclInvalidArgument, "%s is NULL", result_name);
}

static ecclResult_t init_rank(const char *call, ecclComm_t *comm, int size, const ecclUniqueId *id,
                              int rank, const ecclConfig_t *config) {
  struct comm_create create = {.call = call,
                               .run = join_run,
                               .result = comm,
                               .join = {.id = *id, .rank = rank, .size = size}};
  struct error error;
  configure_join(&create, "comm", config);
  if (join_check_rank(rank, size, &error))
    return reject(&create, &error);
  if (comm)
    id_check(id, &create.error);
  return submit(&create);
}

ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank) {
  return init_rank(__func__, comm, nranks, &id, rank, NULL);
}

ecclResult_t ecclCommInitRankConfig(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank,
                                    const ecclConfig_t *config) {
  return init_rank(__func__, comm, nranks, &id, rank, config);
}

ecclResult_t ecclCommInitAll(ecclComm_t *comms, int nranks) {
  REQUIRE(NULL, comms);
  struct comm_create create = {0};
  struct error error;
  if (join_check_size(nranks, &error))
    return report_rejection(__func__, NULL, &error);
  memset(comms, 0, (size_t)nranks * sizeof(ecclComm_t));
  if (comm_create_configure(&create, NULL, &error))
    return report_rejection(__func__, NULL, &error);
  return CALL_LOCKED(NULL, comm_open_all(&create.settings, &create.options, comms, nranks, &error),
                     &error);
}

ecclResult_t ecclCommInitFromEnv(ecclComm_t *comm, const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__, .run = from_env_run, .result = comm};
  configure_join(&create, "comm", config);
  return submit(&create);
}

static ecclResult_t locate_in_runtime(struct comm_create *create, const ecclRuntime_t *runtime,
                                      struct error *error) {
  if (!runtime || !HAS_FIELD(runtime, arg) || !runtime->locate || !runtime->broadcast)
    return error_set(error, ecclInvalidArgument,
                     "runtime is NULL, or lacks its size, locate or broadcast");
  if (runtime->name)
    create->call = runtime->name;
  if (HAS_FIELD(runtime, replacesCollectives) && runtime->replacesCollectives)
    settings_follow_runtime(&create->settings);
  const char *failure = runtime->locate(runtime->arg, &create->join.rank, &create->join.size);
  if (failure)
    return error_set(error, ecclInvalidArgument, "%s", failure);
  return join_check_rank(create->join.rank, create->join.size, error);
}

static ecclResult_t broadcast_in_runtime(void *argument, struct id_message *message,
                                         struct error *error) {
  const ecclRuntime_t *runtime = argument;
  const char *failure = runtime->broadcast(runtime->arg, message, sizeof *message);
  return failure ? error_set(error, ecclSystemError, "the id could not be passed on: %s", failure)
                 : ecclSuccess;
}

ecclResult_t ecclCommInitFromRuntime(ecclComm_t *comm, const ecclRuntime_t *runtime,
                                     const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__, .run = join_run, .result = comm};
  struct error error;
  configure_join(&create, "comm", config);
  if (locate_in_runtime(&create, runtime, &error))
    return reject(&create, &error);
  /* Even in a group, the runtime is called now and on the caller's thread. */
  join_share_id(&create, broadcast_in_runtime, (void *)runtime);
  return submit(&create);
}

static ecclResult_t check_grow(struct comm_create *create, const ecclUniqueId *id,
                               struct error *error) {
  if (create->parent) {
    const struct comm_context *parent = create->parent->context;
    if (create->join.rank != -1 && create->join.rank != parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank is %d, but a member keeps its rank and passes -1", create->join.rank);
    if (create->join.size < parent->size)
      return error_set(error, ecclInvalidArgument,
                       "nranks is %d, but the communicator already has %d ranks", create->join.size,
                       parent->size);
    create->join.rank = parent->rank;
  } else if (!id) {
    return error_set(error, ecclInvalidArgument,
                     "id is NULL, but a new rank needs it to find the members");
  }
  TRY(join_check_rank(create->join.rank, create->join.size, error));
  if (!id)
    return ecclSuccess;
  create->join.id = *id;
  return id_check(id, error);
}

ecclResult_t ecclCommGrow(ecclComm_t comm, int nranks, const ecclUniqueId *id, int rank,
                          ecclComm_t *newcomm, const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__,
                               .run = comm ? grow_run : join_run,
                               .result = newcomm,
                               .parent = comm,
                               .is_collective = comm != NULL,
                               .join = {.rank = rank, .size = nranks}};
  struct error error;
  configure_join(&create, "newcomm", config);
  return check_grow(&create, id, &error) ? reject(&create, &error) : submit(&create);
}

/* ---- Split and shrink ---- */

static ecclResult_t check_handles(const struct comm_create *create, struct error *error) {
  if (!create->parent || !create->result)
    return error_set(error, ecclInvalidArgument, "%s is NULL", create->parent ? "newcomm" : "comm");
  *create->result = NULL;
  return ecclSuccess;
}

static ecclResult_t check_color(int color, struct error *error) {
  if (color < ECCL_SPLIT_NOCOLOR)
    return error_set(error, ecclInvalidArgument,
                     "color is %d, and must be ECCL_SPLIT_NOCOLOR or not negative", color);
  return ecclSuccess;
}

ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm,
                           const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__,
                               .run = split_run,
                               .result = newcomm,
                               .parent = comm,
                               .is_collective = true,
                               .is_split = true,
                               .split = {color, key}};
  struct error error;
  if (check_handles(&create, &error) || check_color(color, &error) ||
      comm_create_configure(&create, config, &error))
    return reject(&create, &error);
  return submit(&create);
}

static ecclResult_t check_shrink(struct comm_create *create, const int *excluded, int count,
                                 struct error *error) {
  TRY(check_handles(create, error));
  const struct comm_context *parent = create->parent->context;
  if (parent->is_pair)
    return error_set(error, ecclInvalidArgument, "a pair cannot be shrunk; shrink its parent");
  if (create->shrink.flags & ~(ECCL_SHRINK_ABORT | ECCL_SHRINK_FORCE))
    return error_set(error, ecclInvalidArgument,
                     "flags is %d, and must be ECCL_SHRINK_DEFAULT or ECCL_SHRINK_ABORT, with or "
                     "without ECCL_SHRINK_FORCE",
                     create->shrink.flags);
  if (count < 0 || (count && !excluded))
    return error_set(error, ecclInvalidArgument, "excluded must hold nexcluded (%d) ranks", count);
  for (int i = 0; i < count; i++) {
    TRY(join_check_rank(excluded[i], parent->size, error));
    if (excluded[i] == parent->rank)
      return error_set(error, ecclInvalidArgument,
                       "rank %d excludes itself; only the ranks that stay make this call",
                       parent->rank);
    create->shrink.excluded[excluded[i] / 8] |= (uint8_t)(1 << excluded[i] % 8);
  }
  return ecclSuccess;
}

ecclResult_t ecclCommShrink(ecclComm_t comm, const int *excluded, int nexcluded,
                            ecclComm_t *newcomm, const ecclConfig_t *config, int flags) {
  struct comm_create create = {.call = __func__,
                               .run = shrink_run,
                               .result = newcomm,
                               .parent = comm,
                               .shrink.flags = flags};
  struct error error;
  if (check_shrink(&create, excluded, nexcluded, &error) ||
      comm_create_configure(&create, config, &error))
    return reject(&create, &error);
  return submit(&create);
}
