/* The communicator of all the processes that a launcher started. */
#include "api/group.h"
#include "bootstrap/launcher.h"
#include "bootstrap/pmix_client.h"
#include "bootstrap/root.h"
#include "bootstrap/static_id.h"
#include "comm/join.h"

/* How long a rank that has failed waits for the id, with which it can tell the others. */
#define FAILED_RANK_TIMEOUT_MS 10000

static ecclResult_t broadcast(void *argument, struct id_message *id_message, struct error *error) {
  const struct comm_create *create = argument;
  int timeout_ms = create->error.result ? FAILED_RANK_TIMEOUT_MS : create->options.timeout_ms;
  struct deadline deadline = {.time = clock_deadline(clock_now(), timeout_ms),
                              .idle = create->options.idle};
  return pmix_broadcast(id_message, &deadline, error);
}

static ecclResult_t join_through_pmix(struct comm_create *create, struct error *error) {
  ecclResult_t result = join_share_id(create, broadcast, create, error);
  if (result == ecclSuccess)
    TRY(join_run(create, error));
  if (result == ecclSuccess || result == ecclRemoteError || create->error.result)
    pmix_finish_broadcast();
  return result;
}

static ecclResult_t join_at_comm_id(struct comm_create *create, struct error *error) {
  if (static_id_from_settings(&create->settings, &create->init.id, error) == ecclSuccess)
    return join_run(create, error);
  /* A setting that was rejected, such as too long a token, reads as unset and is the real cause. */
  if (create->error.result)
    *error = create->error;
  return error->result;
}

static ecclResult_t join_launch(struct comm_create *create, struct error *error) {
  const struct settings *settings = &create->settings;
  struct launch launch;
  TRY(launcher_detect(&launch, error));
  if (join_check_rank(launch.rank, launch.size, error))
    return error_set(error, ecclInvalidArgument, "under %s, %s", launch.launcher, error->text);
  LOG(LOG_INFO, "this is rank %d of %d under %s", launch.rank, launch.size, launch.launcher);
  create->init.rank = launch.rank;
  create->init.size = launch.size;
  if (launch.size > 1 && launch.has_pmix)
    return join_through_pmix(create, error);
  if (launch.size > 1 && *settings->comm_id)
    return join_at_comm_id(create, error);
  if (launch.size > 1)
    return error_set(
        error, ecclInvalidUsage,
        "%s started %d ranks but cannot pass an id between them%s%s; set "
        "ECCL_COMM_ID=host:port on all, with the host of rank 0 and a free port there, "
        "and ECCL_TOKEN to a random secret",
        launch.launcher, launch.size, launch.pmix_failure.result ? ": " : "",
        launch.pmix_failure.text);
  if (!create->error.result)
    TRY(root_start(settings, &create->init.id, error));
  return join_run(create, error);
}

/* Calls pair up across the ranks by their order, which calls at the same time do not have. */
static ecclResult_t join_exclusively(struct comm_create *create, struct error *error) {
  static atomic_flag is_under_way = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_under_way))
    return error_set(error, ecclInvalidUsage,
                     "another such call is under way in this process; make one after the other");
  ecclResult_t result = join_launch(create, error);
  atomic_flag_clear(&is_under_way);
  return result;
}

ecclResult_t ecclCommInitFromEnv(ecclComm_t *comm, const ecclConfig_t *config) {
  struct comm_create create = {.call = __func__, .run = join_exclusively, .result = comm};
  init_configure(&create, config);
  return group_create_comm(&create);
}
