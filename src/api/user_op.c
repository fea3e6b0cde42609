/* The entry points that create and destroy reduction operations. */
#include "comm/user_op.h"
#include "api/buffers.h"
#include "api/report.h"

ecclResult_t ecclRedOpCreatePreMulSum(ecclRedOp_t *op, const void *scalar, ecclDataType_t type,
                                      ecclScalarResidence_t residence, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, op);
  REQUIRE(comm, scalar);
  if (!type_size(type) || type == ecclBool)
    return report_invalid(__func__, comm, "type %d (%s) cannot be multiplied by a scalar",
                          (int)type, type_name(type));
  if (residence != ecclScalarHostImmediate)
    return report_invalid(__func__, comm, "residence must be ecclScalarHostImmediate");
  struct user_op sum = {.type = type};
  memcpy(sum.scalar, scalar, type_size(type));
  struct error error;
  return CALL_LOCKED(comm, user_op_create(comm, &sum, op, &error), &error);
}

ecclResult_t ecclRedOpCreate(ecclRedOp_t *op, ecclReduceFunction_t function, void *arg,
                             size_t width, ecclDataType_t type, int commutes, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, op);
  REQUIRE(comm, function);
  struct error error;
  size_t element_size = 0;
  if (buffer_check_type(type, &element_size, &error))
    return report_rejection(__func__, comm, &error);
  if (width < 1 || width > ITEM_MAX_BYTES / element_size)
    return report_invalid(__func__, comm, "width is %zu, but an item has from 1 to %zu of %s",
                          width, ITEM_MAX_BYTES / element_size, type_name(type));
  struct user_op created = {type, function, arg, width, .commutes = commutes != 0};
  return CALL_LOCKED(comm, user_op_create(comm, &created, op, &error), &error);
}

ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  return CALL_LOCKED(comm, user_op_destroy(comm, op, &error), &error);
}
