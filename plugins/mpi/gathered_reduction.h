/* Short reductions whose operator only MPI has: MPI_MAXLOC, the logical operations, the program's
 * own, and the like. ECCL gathers the inputs, and MPI_Reduce_local combines them in rank order.
 *
 * ecclRedOpCreate would not do, since a program's function may run only on the thread that made the
 * call. reductions.c calls this on that thread. There is no state. */
#ifndef ECCL_MPI_GATHERED_REDUCTION_H
#define ECCL_MPI_GATHERED_REDUCTION_H

#include "communicator.h"

/* `call` is the reduction with its buffers and counts, but without a type or an operation. Returns
 * an MPI error code, or DECLINED on all ranks if the inputs together are too long. */
int gathered_reduction_run(struct call call, MPI_Datatype type, MPI_Op op,
                           const struct communicator *communicator);

#endif
