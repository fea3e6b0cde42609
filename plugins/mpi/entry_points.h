/* The C entry points of MPI's collectives that take counts, which the program calls. They are
 * written once, for both int counts and MPI 4's large counts, and have no state. The file that
 * includes this one defines the types `mpi_count` and `mpi_displacement`, and a macro NAME that
 * adds the suffix of the large-count forms. */
#include "collectives.h"
#include "symbols.h"

/* Returns the result of a served call on `comm`. A declined call goes to the next library that
 * defines it. */
#define SERVE_OR_FORWARD(outcome, name, ...)                                                       \
  int served = bridge_count_declined(outcome, comm);                                               \
  if (served != DECLINED)                                                                          \
    return served;                                                                                 \
  DECLARE_NEXT(NAME(name));                                                                        \
  return next(__VA_ARGS__)

static struct count_array count_array(const void *values) {
  return (struct count_array){values, sizeof(mpi_count) > sizeof(int)};
}

#define EVEN EVEN_BUFFER_ARGS
#define UNEVEN(base, counts, displacements, type)                                                  \
  UNEVEN_BUFFER_ARGS(base, count_array(counts), count_array(displacements), type)

// Each MPI names the parameters in its own way.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

EXPORTED int NAME(MPI_Bcast)(void *data, mpi_count count, MPI_Datatype type, int root,
                             MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_broadcast(EVEN(data, count, type), root, comm), MPI_Bcast, data, count,
                   type, root, comm);
}

EXPORTED int NAME(MPI_Gather)(const void *send, mpi_count sent, MPI_Datatype send_type, void *recv,
                              mpi_count received, MPI_Datatype recv_type, int root, MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_gather(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), root, comm),
      MPI_Gather, send, sent, send_type, recv, received, recv_type, root, comm);
}

EXPORTED int NAME(MPI_Gatherv)(const void *send, mpi_count sent, MPI_Datatype send_type, void *recv,
                               const mpi_count received[], const mpi_displacement to[],
                               MPI_Datatype recv_type, int root, MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_gather(EVEN(send, sent, send_type), UNEVEN(recv, received, to, recv_type), root, comm),
      MPI_Gatherv, send, sent, send_type, recv, received, to, recv_type, root, comm);
}

EXPORTED int NAME(MPI_Scatter)(const void *send, mpi_count sent, MPI_Datatype send_type, void *recv,
                               mpi_count received, MPI_Datatype recv_type, int root,
                               MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_scatter(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), root, comm),
      MPI_Scatter, send, sent, send_type, recv, received, recv_type, root, comm);
}

EXPORTED int NAME(MPI_Scatterv)(const void *send, const mpi_count sent[],
                                const mpi_displacement from[], MPI_Datatype send_type, void *recv,
                                mpi_count received, MPI_Datatype recv_type, int root,
                                MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_scatter(UNEVEN(send, sent, from, send_type),
                                 EVEN(recv, received, recv_type), root, comm),
                   MPI_Scatterv, send, sent, from, send_type, recv, received, recv_type, root,
                   comm);
}

EXPORTED int NAME(MPI_Allgather)(const void *send, mpi_count sent, MPI_Datatype send_type,
                                 void *recv, mpi_count received, MPI_Datatype recv_type,
                                 MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_all_gather(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), comm),
      MPI_Allgather, send, sent, send_type, recv, received, recv_type, comm);
}

EXPORTED int NAME(MPI_Allgatherv)(const void *send, mpi_count sent, MPI_Datatype send_type,
                                  void *recv, const mpi_count received[],
                                  const mpi_displacement to[], MPI_Datatype recv_type,
                                  MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_all_gather(EVEN(send, sent, send_type), UNEVEN(recv, received, to, recv_type), comm),
      MPI_Allgatherv, send, sent, send_type, recv, received, to, recv_type, comm);
}

EXPORTED int NAME(MPI_Alltoall)(const void *send, mpi_count sent, MPI_Datatype send_type,
                                void *recv, mpi_count received, MPI_Datatype recv_type,
                                MPI_Comm comm) {
  SERVE_OR_FORWARD(
      serve_all_to_all(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), comm),
      MPI_Alltoall, send, sent, send_type, recv, received, recv_type, comm);
}

EXPORTED int NAME(MPI_Alltoallv)(const void *send, const mpi_count sent[],
                                 const mpi_displacement from[], MPI_Datatype send_type, void *recv,
                                 const mpi_count received[], const mpi_displacement to[],
                                 MPI_Datatype recv_type, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_all_to_all(UNEVEN(send, sent, from, send_type),
                                    UNEVEN(recv, received, to, recv_type), comm),
                   MPI_Alltoallv, send, sent, from, send_type, recv, received, to, recv_type, comm);
}

EXPORTED int NAME(MPI_Allreduce)(const void *send, void *recv, mpi_count count, MPI_Datatype type,
                                 MPI_Op op, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_all_reduce(send, recv, count, type, op, comm), MPI_Allreduce, send, recv,
                   count, type, op, comm);
}

EXPORTED int NAME(MPI_Reduce)(const void *send, void *recv, mpi_count count, MPI_Datatype type,
                              MPI_Op op, int root, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_reduce(send, recv, count, type, op, root, comm), MPI_Reduce, send, recv,
                   count, type, op, root, comm);
}

EXPORTED int NAME(MPI_Reduce_scatter_block)(const void *send, void *recv, mpi_count count,
                                            MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_reduce_scatter_block(send, recv, count, type, op, comm),
                   MPI_Reduce_scatter_block, send, recv, count, type, op, comm);
}

EXPORTED int NAME(MPI_Reduce_scatter)(const void *send, void *recv, const mpi_count counts[],
                                      MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_reduce_scatter(send, recv, count_array(counts), type, op, comm),
                   MPI_Reduce_scatter, send, recv, counts, type, op, comm);
}

EXPORTED int NAME(MPI_Scan)(const void *send, void *recv, mpi_count count, MPI_Datatype type,
                            MPI_Op op, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_scan(send, recv, count, type, op, false, comm), MPI_Scan, send, recv,
                   count, type, op, comm);
}

EXPORTED int NAME(MPI_Exscan)(const void *send, void *recv, mpi_count count, MPI_Datatype type,
                              MPI_Op op, MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_scan(send, recv, count, type, op, true, comm), MPI_Exscan, send, recv,
                   count, type, op, comm);
}

/* It is never served, and is intercepted only to count it. */
EXPORTED int NAME(MPI_Alltoallw)(const void *send, const mpi_count sent[],
                                 const mpi_displacement from[], const MPI_Datatype send_types[],
                                 void *recv, const mpi_count received[],
                                 const mpi_displacement to[], const MPI_Datatype recv_types[],
                                 MPI_Comm comm) {
  SERVE_OR_FORWARD(DECLINED, MPI_Alltoallw, send, sent, from, send_types, recv, received, to,
                   recv_types, comm);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
