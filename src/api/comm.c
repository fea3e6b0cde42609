/* The entry points that change or end a communicator, and ecclCommPair. */
#include "api/report.h"
#include "comm/open.h"
#include "core/progress.h"

static ecclResult_t find_pair(struct ecclComm *comm, int rank, struct ecclComm **pair,
                              struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(comm_check_peer(comm, rank, error));
  struct ecclComm *found =
      comm_pair(comm->context->shared, context_parent_rank(comm->context, rank));
  if (!found)
    return error_no_memory(error);
  *pair = found;
  return ecclSuccess;
}

ecclResult_t ecclCommPair(ecclComm_t comm, int peer, ecclComm_t *pair) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, pair);
  struct error error;
  return CALL_LOCKED(comm, find_pair(comm, peer, pair, &error), &error);
}

ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs) {
  REQUIRE(NULL, comm);
  if (timeoutMs < 0)
    return report_invalid(__func__, comm, "timeoutMs is %d; give 0 for none", timeoutMs);
  library_lock();
  comm->context->timeout_ms = timeoutMs;
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags) {
  REQUIRE(NULL, comm);
  if (flags)
    return report_invalid(__func__, comm, "flags is %d, and must be 0", flags);
  struct error error;
  if (comm_check_generation(comm, &error))
    return report_rejection(__func__, comm, &error);
  library_lock();
  comm_revoke(comm);
  library_unlock();
  return ecclSuccess;
}

static ecclResult_t finalize(struct ecclComm *comm, struct error *error) {
  TRY(comm_check_generation(comm, error));
  TRY(progress_check_may_block(error));
  return comm_finalize(comm, error);
}

ecclResult_t ecclCommFinalize(ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  library_lock();
  ecclResult_t result = finalize(comm, &error);
  library_unlock();
  return result ? report_outcome(__func__, &error) : ecclSuccess;
}

static ecclResult_t close_handle(struct ecclComm *comm, bool aborts, struct error *error) {
  /* A pair is freed with its parent, so nothing waits here. */
  if (!comm->context->is_pair)
    TRY(progress_check_may_block(error));
  if (aborts)
    comm_abort(comm);
  else if (!comm->context->is_pair)
    comm_close(comm);
  return ecclSuccess;
}

/* A forked child may run its parent's clean-up code, but must leave the parent's handles alone. */
static bool is_own_handle(const struct ecclComm *comm) {
  return comm && comm->generation == library_generation;
}

ecclResult_t ecclCommDestroy(ecclComm_t comm) {
  struct error error;
  return is_own_handle(comm) ? CALL_LOCKED(NULL, close_handle(comm, false, &error), &error)
                             : ecclSuccess;
}

ecclResult_t ecclCommAbort(ecclComm_t comm) {
  struct error error;
  return is_own_handle(comm) ? CALL_LOCKED(NULL, close_handle(comm, true, &error), &error)
                             : ecclSuccess;
}
