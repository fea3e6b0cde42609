/* Splits a communicator. The ranks exchange their peer_info by an all-gather on the parent, so a
 * split needs no root. Called through a request from api/create.c. It has no state. */
#ifndef ECCL_COMM_SPLIT_H
#define ECCL_COMM_SPLIT_H

#include "comm/create.h"

ecclResult_t split_run(struct comm_create *create, struct error *error);

#endif
