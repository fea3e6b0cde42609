/* The entry points that create and destroy reduction operations. */
#include "comm/user_op.h"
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
  struct error error;
  return CALL_LOCKED(comm, user_op_create(comm, type, scalar, op, &error), &error);
}

ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  return CALL_LOCKED(comm, user_op_destroy(comm, op, &error), &error);
}
