/* The communicator of ranks that another runtime, such as MPI, already connects. */
#include "api/group.h"
#include "comm/join.h"

static ecclResult_t locate(struct comm_create *create, const ecclRuntime_t *runtime,
                           struct error *error) {
  const char *failure = runtime->locate(runtime->arg, &create->init.rank, &create->init.size);
  if (failure)
    return error_set(error, ecclInvalidArgument, "%s", failure);
  return join_check_rank(create->init.rank, create->init.size, error);
}

static ecclResult_t broadcast(void *argument, struct id_message *id_message, struct error *error) {
  const ecclRuntime_t *runtime = argument;
  const char *failure = runtime->broadcast(runtime->arg, id_message, sizeof *id_message);
  return failure ? error_set(error, ecclSystemError, "the id could not be passed on: %s", failure)
                 : ecclSuccess;
}

ecclResult_t ecclCommInitFromRuntime(ecclComm_t *comm, const ecclRuntime_t *runtime,
                                     const ecclConfig_t *config) {
  struct error error;
  if (comm)
    *comm = NULL;
  if (!runtime || runtime->size < sizeof *runtime || !runtime->locate || !runtime->broadcast) {
    error_describe(&error, ecclInvalidArgument,
                   "runtime is NULL, or lacks its size, locate or broadcast");
    return group_reject(__func__, NULL, false, &error);
  }
  struct comm_create create = {
      .call = runtime->name ? runtime->name : __func__, .run = join_run, .result = comm};
  init_configure(&create, config);
  if (locate(&create, runtime, &error) ||
      join_share_id(&create, broadcast, (void *)runtime, &error))
    return group_reject(create.call, NULL, false, &error);
  return group_create_comm(&create);
}
