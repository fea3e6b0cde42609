#include "comm/user_op.h"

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
  ASSERT_LOCKED();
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

ecclResult_t user_op_create(struct ecclComm *comm, ecclDataType_t type, const void *scalar,
                            ecclRedOp_t *op, struct error *error) {
  /* One count for the process, so that a destroyed op or another communicator's is recognised. */
  static unsigned ops_created;
  ASSERT_LOCKED();
  struct user_op *created = calloc(1, sizeof *created);
  if (!created)
    return error_no_memory(error);
  created->type = type;
  memcpy(created->scalar, scalar, type_size(type));
  *op = created->op = FIRST_USER_OP + ops_created++ % (ecclMaxRedOp - FIRST_USER_OP);
  list_append(&comm->user_ops, &created->link);
  return ecclSuccess;
}

ecclResult_t user_op_destroy(struct ecclComm *comm, ecclRedOp_t op, struct error *error) {
  struct user_op *created = NULL;
  TRY(find(comm, op, &created, error));
  list_remove(&created->link);
  free(created);
  return ecclSuccess;
}
