#include "comm/user_op.h"

#include "api/report.h"
#include "base/lock.h"

#include <stdlib.h>

struct user_op {
  struct list link;
  ecclRedOp_t op;
  ecclDataType_t type;
  char scalar[TYPE_MAX_SIZE];
};

static ecclResult_t find(struct ecclComm *comm, ecclRedOp_t op, struct user_op **found,
                         struct error *error) {
  LIST_FOR_EACH(struct user_op, created, &comm->user_ops, link) {
    if (created->op == op) {
      *found = created;
      return ecclSuccess;
    }
  }
  return error_set(error, ecclInvalidArgument,
                   "op %d was not created on this communicator, or is destroyed", (int)op);
}

static ecclResult_t apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                          struct error *error) {
  struct user_op *created = NULL;
  TRY(find(comm, op, &created, error));
  if (created->type != call->signature.type)
    return error_set(error, ecclInvalidArgument, "op %d was created for %s, not %s", (int)op,
                     type_name(created->type), type_name((ecclDataType_t)call->signature.type));
  call->signature.op = SIGNATURE_PREMUL_SUM;
  memcpy(call->scalar, created->scalar, sizeof call->scalar);
  return ecclSuccess;
}

ecclResult_t user_op_apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                           struct error *error) {
  library_lock();
  ecclResult_t result = apply(comm, op, call, error);
  library_unlock();
  return result;
}

void user_ops_free(struct ecclComm *comm) {
  for (struct user_op *op; (op = LIST_POP(&comm->user_ops, struct user_op, link));)
    free(op);
}

static ecclResult_t create(ecclRedOp_t *op, const void *scalar, ecclDataType_t type,
                           ecclScalarResidence_t residence, ecclComm_t comm, struct error *error) {
  /* Counted for the whole process, so that a stale or foreign handle is not taken for a live one.
   */
  static unsigned created_so_far;
  if (!type_size(type) || type == ecclBool)
    return error_set(error, ecclInvalidArgument, "type %d (%s) cannot be multiplied by a scalar",
                     (int)type, type_name(type));
  if (residence != ecclScalarHostImmediate)
    return error_set(error, ecclInvalidArgument, "residence must be ecclScalarHostImmediate");
  struct user_op *created = calloc(1, sizeof *created);
  if (!created)
    return error_no_memory(error);
  created->type = type;
  memcpy(created->scalar, scalar, type_size(type));
  library_lock();
  *op = created->op = FIRST_USER_OP + created_so_far++ % (ecclMaxRedOp - FIRST_USER_OP);
  list_append(&comm->user_ops, &created->link);
  library_unlock();
  return ecclSuccess;
}

ecclResult_t ecclRedOpCreatePreMulSum(ecclRedOp_t *op, const void *scalar, ecclDataType_t type,
                                      ecclScalarResidence_t residence, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, op);
  REQUIRE(comm, scalar);
  struct error error;
  if (create(op, scalar, type, residence, comm, &error))
    return report_rejection(__func__, comm, &error);
  return ecclSuccess;
}

ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm) {
  REQUIRE(NULL, comm);
  struct error error;
  struct user_op *created = NULL;
  library_lock();
  if (find(comm, op, &created, &error) == ecclSuccess)
    list_remove(&created->link);
  library_unlock();
  if (!created)
    return report_rejection(__func__, comm, &error);
  free(created);
  return ecclSuccess;
}
