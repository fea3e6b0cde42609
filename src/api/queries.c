/* What a communicator tells of itself. */
#include "api/report.h"
#include "base/lock.h"
#include "comm/comm.h"
#include "fault/detector.h"
#include "fault/fault.h"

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
  if (capacity < 0) {
    struct error error;
    error_describe(&error, ecclInvalidArgument, "capacity is %d", capacity);
    return report_rejection(__func__, comm, &error);
  }
  *count = 0;
  library_lock();
  const struct comm_context *context = comm->context;
  for (int rank = 0; rank < context->size; rank++)
    if (detector_is_dead(context->shared, context_parent_rank(context, rank)) &&
        (*count)++ < capacity)
      ranks[*count - 1] = rank;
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
  *name = peer_table_transport(&context->shared->table, context_parent_rank(context, peer))->name;
  return ecclSuccess;
}

ecclResult_t ecclCommGetTransport(ecclComm_t comm, int peer, const char **name) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, name);
  struct error error;
  library_lock();
  ecclResult_t result = find_transport(comm, peer, name, &error);
  library_unlock();
  return result ? report_rejection(__func__, comm, &error) : ecclSuccess;
}
