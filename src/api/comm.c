/* The calls that change or end a communicator, and ecclCommPair. */
#include "api/report.h"
#include "base/lock.h"
#include "comm/open.h"
#include "core/progress.h"
#include "fault/fault.h"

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
  library_lock();
  ecclResult_t result = find_pair(comm, peer, pair, &error);
  library_unlock();
  return result ? report_rejection(__func__, comm, &error) : ecclSuccess;
}

ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs) {
  REQUIRE(NULL, comm);
  struct error error;
  if (timeoutMs < 0) {
    error_describe(&error, ecclInvalidArgument, "timeoutMs is %d; give 0 for none", timeoutMs);
    return report_rejection(__func__, comm, &error);
  }
  library_lock();
  comm->context->timeout_ms = timeoutMs;
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags) {
  REQUIRE(NULL, comm);
  struct error error;
  if (flags)
    error_describe(&error, ecclInvalidArgument, "flags is %d, and must be 0", flags);
  if (flags || comm_check_generation(comm, &error))
    return report_rejection(__func__, comm, &error);
  library_lock();
  comm->is_revoked_here = !comm->context->is_pair;
  fault_revoke(comm->context, "revoked the communicator");
  progress_hand_over();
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

static ecclResult_t end(const char *call, struct ecclComm *comm, bool aborts) {
  /* A forked child may run its parent's clean-up, and has nothing of its own to free. */
  if (!comm || comm->generation != library_generation)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = ecclSuccess;
  if (comm->context->is_pair) {
    if (aborts)
      fault_revoke(comm->context, "aborted the pair");
    progress_hand_over();
  } else if ((result = progress_check_may_block(&error)) == ecclSuccess) {
    if (aborts)
      fault_abort(comm->context->shared);
    if (aborts && comm->copy)
      fault_abort(comm->copy->context->shared);
    progress_hand_over();
    comm_close(comm);
  }
  library_unlock();
  return result ? report_rejection(call, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclCommDestroy(ecclComm_t comm) {
  return end(__func__, comm, false);
}

ecclResult_t ecclCommAbort(ecclComm_t comm) {
  return end(__func__, comm, true);
}
