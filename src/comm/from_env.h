/* Creates the communicator of all the processes that a launcher started. Called through a request
 * from api/create.c. An atomic flag keeps it to one thread at a time. */
#ifndef ECCL_COMM_FROM_ENV_H
#define ECCL_COMM_FROM_ENV_H

#include "comm/create.h"

ecclResult_t from_env_run(struct comm_create *create, struct error *error);

#endif
