#include "comm/from_env.h"

#include "base/lock.h"
#include "bootstrap/launcher.h"
#include "bootstrap/pmix_client.h"
#include "bootstrap/root.h"
#include "bootstrap/static_id.h"
#include "comm/join.h"

/* A rank that has already failed needs the id only to tell the others, and waits this long for it.
 */
#define FAILED_RANK_TIMEOUT_MS 10000

static ecclResult_t broadcast(void *argument, struct id_message *message, struct error *error) {
  const struct comm_create *create = argument;
  int timeout_ms = create->error.result ? FAILED_RANK_TIMEOUT_MS : create->options.timeout_ms;
  struct deadline deadline = {.time = clock_deadline(clock_now(), timeout_ms),
                              .idle = create->options.idle};
  return pmix_broadcast(message, &deadline, error);
}

/* Fills in the request's rank, size and id. */
static ecclResult_t read_launch(struct comm_create *create, bool *used_pmix, struct error *error) {
  const struct settings *settings = &create->settings;
  struct launch launch;
  TRY(launcher_detect(&launch, error));
  if (join_check_rank(launch.rank, launch.size, error))
    return error_set(error, ecclInvalidArgument, "under %s, %s", launch.launcher, error->text);
  LOG(LOG_INFO, "this is rank %d of %d under %s", launch.rank, launch.size, launch.launcher);
  create->join.rank = launch.rank;
  create->join.size = launch.size;
  if (launch.size == 1)
    return create->error.result ? ecclSuccess : root_start(settings, &create->join.id, error);
  if (launch.has_pmix) {
    *used_pmix = join_share_id(create, broadcast, create);
    return ecclSuccess;
  }
  if (*settings->comm_id)
    return static_id_from_settings(settings, &create->join.id, error);
  return error_set(error, ecclInvalidUsage,
                   "%s started %d ranks but cannot pass an id between them%s%s; set "
                   "ECCL_COMM_ID=host:port on all ranks, with the host of rank 0 and a free port "
                   "there, and ECCL_TOKEN to a random secret",
                   launch.launcher, launch.size, launch.pmix_failure.result ? ": " : "",
                   launch.pmix_failure.text);
}

ecclResult_t from_env_run(struct comm_create *create, struct error *error) {
  /* The ranks match these calls by their order, and concurrent calls have none. */
  static atomic_flag is_running = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_running))
    return error_set(error, ecclInvalidUsage,
                     "another ecclCommInitFromEnv is under way in this process; make the calls one "
                     "after the other");
  bool used_pmix = false;
  library_unlock();
  if (read_launch(create, &used_pmix, error))
    comm_create_note_error(create, error);
  library_lock();
  ecclResult_t result = join_run(create, error);
  /* If the join itself failed, a rank may be dead, and the broadcast would then never end. */
  if (used_pmix && (result == ecclSuccess || create->error.result)) {
    library_unlock();
    pmix_finish_broadcast();
    library_lock();
  }
  atomic_flag_clear(&is_running);
  return result;
}
