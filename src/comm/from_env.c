/* The communicator of all the processes that a launcher started. */
#include "bootstrap/launcher.h"
#include "bootstrap/pmix_client.h"
#include "bootstrap/root.h"
#include "comm/init.h"
#include "stream/group.h"

/* How long a rank that has failed waits for the id, with which it can tell the others. */
#define FAILED_RANK_TIMEOUT_MS 10000

static ecclResult_t broadcast(void *argument, struct invitation *invitation, struct error *error) {
  const struct setup *setup = argument;
  int timeout_ms = setup->error.result ? FAILED_RANK_TIMEOUT_MS : setup->options.timeout_ms;
  struct patience patience = {.deadline = clock_deadline(clock_now(), timeout_ms),
                              .idle = setup->options.idle};
  return pmix_broadcast(invitation, &patience, error);
}

static ecclResult_t join_through_pmix(struct setup *setup, struct error *error) {
  ecclResult_t result = init_share_id(setup, broadcast, setup, error);
  if (result == ecclSuccess)
    TRY(init_join(setup, error));
  if (result == ecclSuccess || result == ecclRemoteError || setup->error.result)
    pmix_settle();
  return result;
}

static ecclResult_t join_at_comm_id(struct setup *setup, struct error *error) {
  if (id_from_settings(&setup->settings, &setup->init.id, error) == ecclSuccess)
    return init_join(setup, error);
  /* A setting that was rejected, such as too long a token, reads as unset and is the real cause. */
  if (setup->error.result)
    *error = setup->error;
  return error->result;
}

static ecclResult_t join_launch(struct setup *setup, struct error *error) {
  const struct settings *settings = &setup->settings;
  struct launch launch;
  TRY(launcher_detect(&launch, error));
  if (init_check_place(launch.rank, launch.size, error))
    return error_set(error, ecclInvalidArgument, "under %s, %s", launch.launcher, error->text);
  LOG(LOG_INFO, "this is rank %d of %d under %s", launch.rank, launch.size, launch.launcher);
  setup->init.rank = launch.rank;
  setup->init.size = launch.size;
  if (launch.size > 1 && launch.has_pmix)
    return join_through_pmix(setup, error);
  if (launch.size > 1 && *settings->comm_id)
    return join_at_comm_id(setup, error);
  if (launch.size > 1)
    return error_set(
        error, ecclInvalidUsage,
        "%s started %d ranks but cannot pass an id between them%s%s; set "
        "ECCL_COMM_ID=host:port on all, with the host of rank 0 and a free port there, "
        "and ECCL_TOKEN to a random secret",
        launch.launcher, launch.size, launch.pmix_failure.result ? ": " : "",
        launch.pmix_failure.text);
  if (!setup->error.result)
    TRY(root_start(settings, &setup->init.id, error));
  return init_join(setup, error);
}

/* Calls pair up across the ranks by their order, which calls at the same time do not have. */
static ecclResult_t join_alone(struct setup *setup, struct error *error) {
  static atomic_flag is_under_way = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_under_way))
    return error_set(error, ecclInvalidUsage,
                     "another such call is under way in this process; make one after the other");
  ecclResult_t result = join_launch(setup, error);
  atomic_flag_clear(&is_under_way);
  return result;
}

ecclResult_t ecclCommInitFromEnv(ecclComm_t *comm, const ecclConfig_t *config) {
  struct setup setup = {.call = __func__, .run = join_alone, .result = comm};
  init_configure(&setup, config);
  return group_set_up(&setup);
}
