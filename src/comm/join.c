/* Communicators that are made from nothing: by a unique id, or all in one process. */
#include "comm/join.h"

#include "api/group.h"
#include "api/report.h"
#include "base/lock.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/root.h"
#include "bootstrap/static_id.h"

#include <stdlib.h>

ecclResult_t ecclGetUniqueId(ecclUniqueId *id) {
  REQUIRE(NULL, id);
  struct settings settings;
  struct error error;
  if (settings_read(&settings, &error) ||
      (*settings.comm_id ? static_id_from_settings : root_start)(&settings, id, &error))
    return report_rejection(__func__, NULL, &error);
  return ecclSuccess;
}

struct join_state {
  const struct comm_create *create;
  struct ecclComm *comm;
};

static ecclResult_t bind_to_infos(void *argument, const struct peer_info *infos,
                                  struct error *error) {
  const struct join_state *join_state = argument;
  library_lock();
  ecclResult_t result = comm_bind(join_state->comm, join_state->create->init.rank,
                                  join_state->create->init.size, infos, 0, error);
  library_unlock();
  return result;
}

static struct bootstrap_args bootstrap_args_of(const struct comm_create *create) {
  return (struct bootstrap_args){.id = &create->init.id,
                                 .rank = create->init.rank,
                                 .size = create->init.size,
                                 .timeout_ms = create->options.timeout_ms,
                                 .idle = create->options.idle,
                                 .monitor = create->monitor};
}

ecclResult_t report_failure(const struct comm_create *create, const struct error *reason) {
  struct bootstrap_args args = bootstrap_args_of(create);
  bootstrap_report_failure(&args, reason);
  return reason->result;
}

void init_configure(struct comm_create *create, const ecclConfig_t *config) {
  comm_create_configure(create, config, &create->error);
  if (create->result)
    *create->result = NULL;
  else
    error_describe(&create->error, ecclInvalidArgument, "the place for the new comm is NULL");
}

ecclResult_t join_share_id(struct comm_create *create, id_broadcast *broadcast, void *argument,
                           struct error *error) {
  struct error *own = &create->error;
  struct id_message id_message = {0};
  if (create->init.rank == 0 && (own->result || root_start(&create->settings, &id_message.id, own)))
    error_describe(&id_message.error, own->result, "%s", own->text);
  ecclResult_t result = broadcast(argument, &id_message, error);
  create->init.id = id_message.id;
  if (result != ecclSuccess)
    root_cancel(&id_message.id);
  else if (id_message.error.result)
    result = error_set(error, ecclRemoteError, "rank 0 failed during start-up: %.*s",
                       ERROR_TEXT_SIZE - 1, id_message.error.text);
  else if (own->result)
    report_failure(create, own);
  if (own->result)
    *error = *own;
  return own->result ? own->result : result;
}

ecclResult_t join_run(struct comm_create *create, struct error *error) {
  if (create->error.result) {
    *error = create->error;
    return report_failure(create, error);
  }
  struct join_state join_state = {.create = create};
  create->options.may_span_hosts = true;
  library_lock();
  ecclResult_t result = comm_open(&create->settings, &create->options, &join_state.comm, error);
  library_unlock();
  if (result != ecclSuccess)
    return report_failure(create, error);
  struct bootstrap_args args = bootstrap_args_of(create);
  args.own_info = comm_peer_info(join_state.comm);
  args.prepare = bind_to_infos;
  args.argument = &join_state;
  result = bootstrap_join(&args, error);
  library_lock();
  if (result == ecclSuccess)
    result = comm_connect(join_state.comm, error);
  if (result == ecclSuccess)
    *create->result = join_state.comm;
  else
    comm_close(join_state.comm);
  library_unlock();
  /* Closing the communicator has freed some resources. */
  return args.is_failure_unreported ? report_failure(create, error) : result;
}

static ecclResult_t check_size(int size, struct error *error) {
  if (size < 1 || size > MAX_RANKS)
    return error_set(error, ecclInvalidArgument, "nranks is %d, and must be from 1 to %d", size,
                     MAX_RANKS);
  return ecclSuccess;
}

ecclResult_t join_check_rank(int rank, int size, struct error *error) {
  TRY(check_size(size, error));
  if (rank < 0 || rank >= size)
    return error_set(error, ecclInvalidArgument, "rank %d is not one of the %d ranks", rank, size);
  return ecclSuccess;
}

static ecclResult_t init_rank(const char *call, ecclComm_t *comm, int size, const ecclUniqueId *id,
                              int rank, const ecclConfig_t *config) {
  struct comm_create create = {
      .call = call, .run = join_run, .result = comm, .init = {*id, rank, size}};
  struct error error;
  init_configure(&create, config);
  if (join_check_rank(rank, size, &error))
    return group_reject(call, NULL, false, &error);
  if (comm)
    id_check(id, &create.error);
  return group_create_comm(&create);
}

ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank) {
  return init_rank(__func__, comm, nranks, &id, rank, NULL);
}

ecclResult_t ecclCommInitRankConfig(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank,
                                    const ecclConfig_t *config) {
  return init_rank(__func__, comm, nranks, &id, rank, config);
}

static ecclResult_t open_all(const struct comm_create *create, ecclComm_t *comms, int size,
                             struct peer_info *infos, struct error *error) {
  for (int rank = 0; rank < size; rank++) {
    TRY(comm_open(&create->settings, &create->options, &comms[rank], error));
    infos[rank] = *comm_peer_info(comms[rank]);
  }
  for (int rank = 0; rank < size; rank++)
    TRY(comm_bind(comms[rank], rank, size, infos, 0, error));
  return ecclSuccess;
}

static ecclResult_t init_all(ecclComm_t *comms, int size, struct error *error) {
  struct comm_create create = {0};
  TRY(check_size(size, error));
  memset(comms, 0, (size_t)size * sizeof(ecclComm_t));
  TRY(comm_create_configure(&create, NULL, error));
  struct peer_info *infos = malloc((size_t)size * sizeof *infos);
  if (!infos)
    return error_no_memory(error);
  library_lock();
  ecclResult_t result = open_all(&create, comms, size, infos, error);
  for (int rank = 0; result && rank < size && comms[rank]; rank++) {
    comm_close(comms[rank]);
    comms[rank] = NULL;
  }
  library_unlock();
  free(infos);
  return result;
}

ecclResult_t ecclCommInitAll(ecclComm_t *comms, int nranks) {
  REQUIRE(NULL, comms);
  struct error error;
  return init_all(comms, nranks, &error) ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}
