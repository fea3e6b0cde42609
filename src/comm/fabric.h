/* A communicator's part in using RDMA safely: it proves the fabric at start-up, and gives one
 * warning for all ranks that fall back to TCP. Called with the library lock. */
#ifndef ECCL_COMM_FABRIC_H
#define ECCL_COMM_FABRIC_H

#include "core/context.h"

/* Has this rank exchange traffic with one peer on the fabric, if it has any. Fails only if that
 * does not work and the user asked for the fabric. It may release the lock. */
ecclResult_t fabric_prove(struct comm_shared *shared, struct error *error);
/* Passes the first cause on to all ranks. Rank 0 logs it. */
void fabric_report_fallback(struct comm_shared *shared, const struct error *cause);

#endif
