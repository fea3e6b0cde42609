/* The reduction operations that a program has created on a communicator. Called by api/ and
 * comm/open.c with the library lock, which guards the communicator's list of them. */
#ifndef ECCL_COMM_USER_OP_H
#define ECCL_COMM_USER_OP_H

#include "comm/comm.h"

#define FIRST_USER_OP 256

/* Creates a sum whose inputs are first multiplied by `scalar`. */
ecclResult_t user_op_create(struct ecclComm *comm, ecclDataType_t type, const void *scalar,
                            ecclRedOp_t *op, struct error *error);
ecclResult_t user_op_destroy(struct ecclComm *comm, ecclRedOp_t op, struct error *error);
/* Copies the operation into a call whose type is set. It takes the library lock itself. */
ecclResult_t user_op_apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                           struct error *error);
void user_ops_free(struct ecclComm *comm);

#endif
