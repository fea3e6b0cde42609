#include "comm/user_op.h"

#include "base/lock.h"

#include <stdlib.h>

struct listed_op {
  struct list link;
  ecclRedOp_t op;
  struct user_op definition;
};

static struct listed_op *look_up(const struct ecclComm *comm, ecclRedOp_t op) {
  LIST_FOR_EACH(struct listed_op, listed, &comm->user_ops, link) {
    if (listed->op == op)
      return listed;
  }
  return NULL;
}

bool user_op_exists(const struct ecclComm *comm, ecclRedOp_t op) {
  return look_up(comm, op) != NULL;
}

static ecclResult_t find(struct ecclComm *comm, ecclRedOp_t op, struct listed_op **found,
                         struct error *error) {
  if ((*found = look_up(comm, op)))
    return ecclSuccess;
  return error_set(error, ecclInvalidArgument,
                   "op %d was not created on this communicator, or is destroyed", (int)op);
}

static ecclResult_t apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                          struct error *error) {
  struct listed_op *listed = NULL;
  TRY(find(comm, op, &listed, error));
  const struct user_op *created = &listed->definition;
  if (created->type != call->signature.type)
    return error_set(error, ecclInvalidArgument, "op %d was created for %s, not %s", (int)op,
                     type_name(created->type), type_name((ecclDataType_t)call->signature.type));
  if (!created->function) {
    call->signature.op = SIGNATURE_PREMUL_SUM;
    memcpy(call->scalar, created->scalar, sizeof call->scalar);
    return ecclSuccess;
  }
  call->signature.op =
      created->commutes ? SIGNATURE_COMMUTING_FUNCTION : SIGNATURE_ORDERED_FUNCTION;
  call->signature.width = created->width;
  call->function = (struct user_function){created->function, created->argument, op};
  call->accumulator_size = call->element_size *= created->width;
  return ecclSuccess;
}

ecclResult_t user_op_apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                           struct error *error) {
  comm_lock(comm->context);
  ecclResult_t result = apply(comm, op, call, error);
  library_unlock();
  return result;
}

void user_ops_free(struct ecclComm *comm) {
  for (struct listed_op *op; (op = LIST_POP(&comm->user_ops, struct listed_op, link));)
    free(op);
}

ecclResult_t user_op_create(struct ecclComm *comm, const struct user_op *definition,
                            ecclRedOp_t *op, struct error *error) {
  /* One count for the process, so that a destroyed op or another communicator's is recognised. */
  static unsigned ops_created;
  ASSERT_LOCKED();
  struct listed_op *created = calloc(1, sizeof *created);
  if (!created)
    return error_no_memory(error);
  created->definition = *definition;
  *op = created->op = FIRST_USER_OP + ops_created++ % (ecclMaxRedOp - FIRST_USER_OP);
  list_append(&comm->user_ops, &created->link);
  return ecclSuccess;
}

ecclResult_t user_op_destroy(struct ecclComm *comm, ecclRedOp_t op, struct error *error) {
  ASSERT_LOCKED();
  struct listed_op *created = NULL;
  TRY(find(comm, op, &created, error));
  list_remove(&created->link);
  free(created);
  return ecclSuccess;
}
