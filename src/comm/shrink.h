/* Creates a communicator of the survivors, from what they know of each other in the parent.
 * comm/agreement/ makes them agree on the outcome. Called through a request from api/create.c, and
 * by comm/split.c. Its state is on the caller's stack, under the library lock. */
#ifndef ECCL_COMM_SHRINK_H
#define ECCL_COMM_SHRINK_H

#include "comm/create.h"

ecclResult_t shrink_run(struct comm_create *create, struct error *error);

#endif
