#include "comm/join.h"

#include "base/lock.h"
#include "bootstrap/root.h"

ecclResult_t join_check_size(int size, struct error *error) {
  if (size < 1 || size > MAX_RANKS)
    return error_set(error, ecclInvalidArgument, "nranks is %d, and must be from 1 to %d", size,
                     MAX_RANKS);
  return ecclSuccess;
}

ecclResult_t join_check_rank(int rank, int size, struct error *error) {
  TRY(join_check_size(size, error));
  if (rank < 0 || rank >= size)
    return error_set(error, ecclInvalidArgument, "rank %d is not one of the %d ranks", rank, size);
  return ecclSuccess;
}

struct join {
  struct bootstrap_args args;
  struct ecclComm *comm;
};

static ecclResult_t bind_to_infos(void *argument, const struct peer_info *infos,
                                  struct error *error) {
  const struct join *join = argument;
  library_lock();
  ecclResult_t result = comm_bind(join->comm, join->args.rank, join->args.size, infos, 0, error);
  library_unlock();
  return result;
}

ecclResult_t join_run(struct comm_create *create, struct error *error) {
  ASSERT_LOCKED();
  struct join join = {.args = {.id = &create->join.id,
                               .settings = &create->settings,
                               .rank = create->join.rank,
                               .size = create->join.size,
                               .timeout_ms = create->options.timeout_ms,
                               .idle = create->options.idle,
                               .monitor = create->join.monitor,
                               .prepare = bind_to_infos,
                               .argument = &join}};
  create->options.may_span_hosts = true;
  if (create->error.result) {
    *error = create->error;
  } else if (comm_open(&create->settings, &create->options, &join.comm, error) == ecclSuccess) {
    join.args.own_info = comm_peer_info(join.comm);
    library_unlock();
    ecclResult_t result = bootstrap_join(&join.args, error);
    library_lock();
    result = comm_create_finish(create, join.comm, result, error);
    /* If the join lacked the resources to report its failure, closing has now freed some. */
    if (!join.args.is_failure_unreported)
      return result;
  }
  library_unlock();
  bootstrap_report_failure(&join.args, error);
  library_lock();
  return error->result;
}

bool join_share_id(struct comm_create *create, join_broadcast *broadcast, void *argument) {
  ASSERT_UNLOCKED();
  struct error *own = &create->error;
  struct id_message message = {0};
  if (create->join.rank == 0 && (own->result || root_start(&create->settings, &message.id, own)))
    error_describe(&message.error, own->result, "%s", own->text);
  struct error error;
  if (broadcast(argument, &message, &error)) {
    root_cancel(&message.id);
    comm_create_note_error(create, &error);
    return false;
  }
  create->join.id = message.id;
  if (message.error.result && !own->result)
    error_describe(own, ecclRemoteError, "rank 0 failed during start-up: %.*s", ERROR_TEXT_SIZE - 1,
                   message.error.text);
  return true;
}
