/* A shrink makes a communicator of the survivors, from what they know of each other in its parent.
 */
#ifndef ECCL_COMM_SHRINK_H
#define ECCL_COMM_SHRINK_H

#include "comm/create.h"

/* Called without the library lock. */
ecclResult_t shrink_run(struct comm_create *create, struct error *error);

#endif
