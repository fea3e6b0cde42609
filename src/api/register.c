/* The entry points that keep buffers registered with the network hardware. */
#include "api/report.h"
#include "comm/comm.h"
#include "transport/registration.h"

static ecclResult_t register_buffer(ecclComm_t comm, void *ptr, size_t bytes, void **handle,
                                    struct error *error) {
  TRY(comm_check_usable(comm, error));
  if (bytes > UINTPTR_MAX - (uintptr_t)ptr)
    return error_set(error, ecclInvalidArgument, "%zu bytes do not fit the address space", bytes);
  return registration_add(&comm->context->shared->table, ptr, bytes, handle, error);
}

ecclResult_t ecclCommRegister(ecclComm_t comm, void *ptr, size_t bytes, void **handle) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, handle);
  *handle = NULL;
  if (bytes)
    REQUIRE(comm, ptr);
  struct error error;
  return CALL_LOCKED(comm, register_buffer(comm, ptr, bytes, handle, &error), &error);
}

static ecclResult_t deregister_buffer(ecclComm_t comm, const void *handle, struct error *error) {
  TRY(comm_check_generation(comm, error));
  if (handle && !registration_remove(&comm->context->shared->table, handle))
    return error_set(error, ecclInvalidArgument,
                     "the handle is not a current registration of this communicator");
  return ecclSuccess;
}

ecclResult_t ecclCommDeregister(ecclComm_t comm, void *handle) {
  REQUIRE(NULL, comm);
  struct error error;
  return CALL_LOCKED(comm, deregister_buffer(comm, handle, &error), &error);
}
