/* The entry points that query a communicator. */
#include "api/report.h"
#include "comm/comm.h"
#include "fault/fault.h"
#include "transport/dispatch.h"

ecclResult_t ecclCommCount(ecclComm_t comm, int *count) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, count);
  *count = comm->context->size;
  return ecclSuccess;
}

ecclResult_t ecclCommUserRank(ecclComm_t comm, int *rank) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, rank);
  *rank = comm->context->rank;
  return ecclSuccess;
}

ecclResult_t ecclCommGetAsyncError(ecclComm_t comm, ecclResult_t *error) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, error);
  library_lock();
  *error = fault_known_error(comm->context)->result;
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommGetFailedRanks(ecclComm_t comm, int *ranks, int capacity, int *count) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, count);
  if (capacity > 0)
    REQUIRE(comm, ranks);
  if (capacity < 0)
    return report_invalid(__func__, comm, "capacity is %d, and must not be negative", capacity);
  library_lock();
  *count = comm_list_failed_ranks(comm, ranks, capacity);
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclCommHostCount(ecclComm_t comm, int *count) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, count);
  *count = topology_hosts(&comm->selector.topology);
  return ecclSuccess;
}

static ecclResult_t find_transport(ecclComm_t comm, int peer, const char **name,
                                   struct error *error) {
  const struct comm_context *context = comm->context;
  TRY(comm_check_generation(comm, error));
  TRY(comm_check_peer(comm, peer, error));
  *name = dispatch_transport_name(&context->shared->table, context_parent_rank(context, peer));
  return ecclSuccess;
}

ecclResult_t ecclCommGetTransport(ecclComm_t comm, int peer, const char **name) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, name);
  struct error error;
  return CALL_LOCKED(comm, find_transport(comm, peer, name, &error), &error);
}
