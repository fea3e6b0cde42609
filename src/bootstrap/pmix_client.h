/* Gets the rank, the size and the id from the launcher's PMIx server, through a client library that
 * is loaded on demand. Called by bootstrap/launcher.c and comm/from_env.c, without the library lock
 * and by one thread at a time. */
#ifndef ECCL_BOOTSTRAP_PMIX_CLIENT_H
#define ECCL_BOOTSTRAP_PMIX_CLIENT_H

#include "base/deadline.h"
#include "bootstrap/id.h"

/* Connects on the first call, and stays connected until the process exits. */
ecclResult_t pmix_open(int *rank, int *size, struct error *error);
/* Gives every rank the message of rank 0. It may return before all ranks have called it. */
ecclResult_t pmix_broadcast(struct id_message *id_message, struct deadline *deadline,
                            struct error *error);
/* Waits a while for the last broadcast to end on all ranks, so that no later collective of PMIx,
 * such as MPI's, overlaps it. */
void pmix_finish_broadcast(void);

#endif
