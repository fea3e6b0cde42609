/* The reduction operations that a program has created on a communicator. */
#ifndef ECCL_COMM_USER_OP_H
#define ECCL_COMM_USER_OP_H

#include "comm/comm.h"

#define FIRST_USER_OP 256

/* Copies the operation into the call, whose type is set. Takes the library lock. */
ecclResult_t user_op_apply(struct ecclComm *comm, ecclRedOp_t op, struct call *call,
                           struct error *error);
void user_ops_free(struct ecclComm *comm);

#endif
