/* The communicator of ranks that another runtime, such as MPI, already connects. */
#include "api/group.h"
#include "api/init.h"
#include "bootstrap/root.h"

/* An id, or why rank 0 could not make one. */
struct invitation {
  ecclUniqueId id;
  struct error error;
};

static ecclResult_t locate(struct setup *setup, const ecclRuntime_t *runtime, struct error *error) {
  const char *failure = runtime->locate(runtime->arg, &setup->init.rank, &setup->init.size);
  if (failure)
    return error_set(error, ecclInvalidArgument, "%s", failure);
  return init_check_place(setup->init.rank, setup->init.size, error);
}

static ecclResult_t check_arguments(struct setup *setup, const ecclConfig_t *config,
                                    struct error *error) {
  if (!setup->result)
    return error_set(error, ecclInvalidArgument, "comm is NULL");
  return setup_configure(setup, config, error);
}

/* A rank with a bad argument still takes part, so that the others hear of it. */
static ecclResult_t share_id(struct setup *setup, const ecclRuntime_t *runtime,
                             const ecclConfig_t *config, struct error *error) {
  struct invitation invitation = {0};
  ecclResult_t own = check_arguments(setup, config, error);
  if (setup->init.rank == 0 && own == ecclSuccess)
    own = root_start(&setup->settings, &invitation.id, error);
  if (own != ecclSuccess)
    error_describe(&invitation.error, own, "%s", error->text);

  const char *failure = runtime->broadcast(runtime->arg, &invitation, sizeof invitation);
  if (failure)
    return error_set(error, ecclSystemError, "the id could not be passed on: %s", failure);
  setup->init.id = invitation.id;
  if (invitation.error.result == ecclSuccess)
    return own == ecclSuccess ? own : init_withdraw(setup, error);
  if (own != ecclSuccess)
    return own;
  return error_set(error, ecclRemoteError, "rank 0 failed during start-up: %s",
                   invitation.error.text);
}

ecclResult_t ecclCommInitFromRuntime(ecclComm_t *comm, const ecclRuntime_t *runtime,
                                     const ecclConfig_t *config) {
  struct error error;
  if (comm)
    *comm = NULL;
  if (!runtime || !runtime->locate || !runtime->broadcast) {
    error_describe(&error, ecclInvalidArgument, "runtime, its locate or its broadcast is NULL");
    return group_reject(__func__, NULL, false, &error);
  }
  struct setup setup = {
      .call = runtime->name ? runtime->name : __func__, .run = init_join, .result = comm};
  if (locate(&setup, runtime, &error) || share_id(&setup, runtime, config, &error))
    return group_reject(setup.call, NULL, false, &error);
  return group_set_up(&setup);
}
