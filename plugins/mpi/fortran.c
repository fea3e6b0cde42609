/* Open MPI's Fortran bindings call PMPI directly, so the bridge has its own. MPICH's call the C
 * functions and need none. */
#include "bridge.h"
#include "startup.h"

#ifdef OPEN_MPI

#include <stdlib.h>

_Static_assert(_Generic((MPI_Fint)0, int : 1, default : 0),
               "arrays of counts are passed on as ints");

/* Fortran's MPI_IN_PLACE and MPI_BOTTOM are the addresses of these common blocks. */
extern MPI_Fint mpi_fortran_in_place_ __attribute__((weak));
extern MPI_Fint mpi_fortran_bottom_ __attribute__((weak));

static void *buffer(void *address) {
  if (address && address == &mpi_fortran_in_place_)
    return MPI_IN_PLACE;
  return address == &mpi_fortran_bottom_ ? MPI_BOTTOM : address;
}

#define TYPE(handle) PMPI_Type_f2c(*(handle))
#define OP(handle) PMPI_Op_f2c(*(handle))
#define COMM(handle) PMPI_Comm_f2c(*(handle))

/* mpi_f08 calls the first name; mpif.h and the mpi module call the second. */
#define BINDING(name, ...)                                                                         \
  EXPORTED void ompi_##name##_f(__VA_ARGS__);                                                      \
  EXPORTED void mpi_##name##_(__VA_ARGS__) __attribute__((alias("ompi_" #name "_f")));             \
  void ompi_##name##_f(__VA_ARGS__)

typedef const MPI_Fint *in;
typedef MPI_Fint *out;

static void report(out error, int code) {
  if (error)
    *error = code;
}

BINDING(init, out error) {
  startup_refuse_another_mpi(__builtin_return_address(0));
  report(error, MPI_Init(NULL, NULL));
}

BINDING(init_thread, in required, out provided, out error) {
  startup_refuse_another_mpi(__builtin_return_address(0));
  report(error, MPI_Init_thread(NULL, NULL, *required, provided));
}

static int free_with(int (*function)(MPI_Comm *), out handle) {
  MPI_Comm comm = COMM(handle);
  int code = function(&comm);
  if (code == MPI_SUCCESS)
    *handle = PMPI_Comm_c2f(comm);
  return code;
}

BINDING(comm_free, out comm, out error) {
  report(error, free_with(MPI_Comm_free, comm));
}

BINDING(comm_disconnect, out comm, out error) {
  report(error, free_with(MPI_Comm_disconnect, comm));
}

BINDING(barrier, in comm, out error) {
  report(error, MPI_Barrier(COMM(comm)));
}

BINDING(bcast, void *data, in count, in type, in root, in comm, out error) {
  report(error, MPI_Bcast(buffer(data), *count, TYPE(type), *root, COMM(comm)));
}

BINDING(gather, void *send, in sent, in send_type, void *recv, in received, in recv_type, in root,
        in comm, out error) {
  report(error, MPI_Gather(buffer(send), *sent, TYPE(send_type), buffer(recv), *received,
                           TYPE(recv_type), *root, COMM(comm)));
}

BINDING(gatherv, void *send, in sent, in send_type, void *recv, in received, in to, in recv_type,
        in root, in comm, out error) {
  report(error, MPI_Gatherv(buffer(send), *sent, TYPE(send_type), buffer(recv), received, to,
                            TYPE(recv_type), *root, COMM(comm)));
}

BINDING(scatter, void *send, in sent, in send_type, void *recv, in received, in recv_type, in root,
        in comm, out error) {
  report(error, MPI_Scatter(buffer(send), *sent, TYPE(send_type), buffer(recv), *received,
                            TYPE(recv_type), *root, COMM(comm)));
}

BINDING(scatterv, void *send, in sent, in from, in send_type, void *recv, in received, in recv_type,
        in root, in comm, out error) {
  report(error, MPI_Scatterv(buffer(send), sent, from, TYPE(send_type), buffer(recv), *received,
                             TYPE(recv_type), *root, COMM(comm)));
}

BINDING(allgather, void *send, in sent, in send_type, void *recv, in received, in recv_type,
        in comm, out error) {
  report(error, MPI_Allgather(buffer(send), *sent, TYPE(send_type), buffer(recv), *received,
                              TYPE(recv_type), COMM(comm)));
}

BINDING(allgatherv, void *send, in sent, in send_type, void *recv, in received, in to, in recv_type,
        in comm, out error) {
  report(error, MPI_Allgatherv(buffer(send), *sent, TYPE(send_type), buffer(recv), received, to,
                               TYPE(recv_type), COMM(comm)));
}

BINDING(alltoall, void *send, in sent, in send_type, void *recv, in received, in recv_type, in comm,
        out error) {
  report(error, MPI_Alltoall(buffer(send), *sent, TYPE(send_type), buffer(recv), *received,
                             TYPE(recv_type), COMM(comm)));
}

BINDING(alltoallv, void *send, in sent, in from, in send_type, void *recv, in received, in to,
        in recv_type, in comm, out error) {
  report(error, MPI_Alltoallv(buffer(send), sent, from, TYPE(send_type), buffer(recv), received, to,
                              TYPE(recv_type), COMM(comm)));
}

BINDING(allreduce, void *send, void *recv, in count, in type, in op, in comm, out error) {
  report(error, MPI_Allreduce(buffer(send), buffer(recv), *count, TYPE(type), OP(op), COMM(comm)));
}

BINDING(reduce, void *send, void *recv, in count, in type, in op, in root, in comm, out error) {
  report(error,
         MPI_Reduce(buffer(send), buffer(recv), *count, TYPE(type), OP(op), *root, COMM(comm)));
}

BINDING(reduce_scatter_block, void *send, void *recv, in count, in type, in op, in comm,
        out error) {
  report(error, MPI_Reduce_scatter_block(buffer(send), buffer(recv), *count, TYPE(type), OP(op),
                                         COMM(comm)));
}

BINDING(reduce_scatter, void *send, void *recv, in counts, in type, in op, in comm, out error) {
  report(error,
         MPI_Reduce_scatter(buffer(send), buffer(recv), counts, TYPE(type), OP(op), COMM(comm)));
}

BINDING(scan, void *send, void *recv, in count, in type, in op, in comm, out error) {
  report(error, MPI_Scan(buffer(send), buffer(recv), *count, TYPE(type), OP(op), COMM(comm)));
}

BINDING(exscan, void *send, void *recv, in count, in type, in op, in comm, out error) {
  report(error, MPI_Exscan(buffer(send), buffer(recv), *count, TYPE(type), OP(op), COMM(comm)));
}

static int count_peers(MPI_Comm comm) {
  int is_inter = 0;
  int peers = 0;
  if (PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &peers);
  return peers;
}

BINDING(alltoallw, void *send, in sent, in from, in send_types, void *recv, in received, in to,
        in recv_types, in comm, out error) {
  int peers = count_peers(COMM(comm));
  MPI_Datatype *types = calloc(2 * (size_t)peers + 1, sizeof(MPI_Datatype));
  if (!types) {
    PMPI_Comm_call_errhandler(COMM(comm), MPI_ERR_NO_MEM);
    report(error, MPI_ERR_NO_MEM);
    return;
  }
  for (int peer = 0; peer < peers; peer++) {
    if (buffer(send) != MPI_IN_PLACE)
      types[peer] = TYPE(&send_types[peer]);
    types[peers + peer] = TYPE(&recv_types[peer]);
  }
  report(error, MPI_Alltoallw(buffer(send), sent, from, types, buffer(recv), received, to,
                              types + peers, COMM(comm)));
  free((void *)types);
}

#endif
