/* The reduction operations that a program has created on a communicator. Called by api/ and
 * comm/open.c. The communicator's list of them changes under the library lock, and may be read
 * under its arena's. */
#ifndef ECCL_COMM_USER_OP_H
#define ECCL_COMM_USER_OP_H

#include "comm/comm.h"

#define FIRST_USER_OP 256

struct user_op {
  ecclDataType_t type;
  ecclReduceFunction_t function; /* NULL for a sum whose inputs are first multiplied by `scalar` */
  void *argument;
  size_t width;
  bool commutes;
  char scalar[TYPE_MAX_SIZE];
};

ecclResult_t user_op_create(struct ecclComm *comm, const struct user_op *definition,
                            ecclRedOp_t *op, struct error *error);
bool user_op_exists(const struct ecclComm *comm, ecclRedOp_t op);
ecclResult_t user_op_destroy(struct ecclComm *comm, ecclRedOp_t op, struct error *error);
/* Copies the operation into a call whose type is set. It takes the lock itself. */
ecclResult_t user_op_apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                           struct error *error);
void user_ops_free(struct ecclComm *comm);

#endif
