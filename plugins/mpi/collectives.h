/* The collectives that the bridge serves, called by the C entry points and by fortran.c on the
 * program's thread. Each function returns an MPI error code, or DECLINED. They use the
 * communicator's scratch arrays without a lock, because MPI forbids concurrent collectives on one
 * communicator. */
#ifndef ECCL_MPI_COLLECTIVES_H
#define ECCL_MPI_COLLECTIVES_H

#include "buffer.h"

/* ---- data_movement.c. These functions also serve the v forms, such as MPI_Gatherv. ---- */

int serve_barrier(MPI_Comm comm);
int serve_broadcast(const struct buffer_args *data, int root, MPI_Comm comm);
int serve_gather(const struct buffer_args *send, const struct buffer_args *recv, int root,
                 MPI_Comm comm);
int serve_scatter(const struct buffer_args *send, const struct buffer_args *recv, int root,
                  MPI_Comm comm);
int serve_all_gather(const struct buffer_args *send, const struct buffer_args *recv, MPI_Comm comm);
int serve_all_to_all(const struct buffer_args *send, const struct buffer_args *recv, MPI_Comm comm);

/* ---- reductions.c ---- */

int serve_all_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
                     MPI_Comm comm);
int serve_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
                 int root, MPI_Comm comm);
int serve_reduce_scatter_block(const void *send, void *recv, int64_t count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm);
int serve_reduce_scatter(const void *send, void *recv, struct count_array counts, MPI_Datatype type,
                         MPI_Op op, MPI_Comm comm);
int serve_scan(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
               bool is_exclusive, MPI_Comm comm);

#endif
