/* The Fortran bindings that call PMPI directly and so would bypass the bridge: all bindings of Open
 * MPI, and the bindings of MPICH's mpi_f08 that take no buffer. MPICH's other bindings call the C
 * entry points. */
#include "collectives.h"
#include "communicator.h"
#include "startup.h"
#include "symbols.h"

_Static_assert(_Generic((MPI_Fint)0, int : 1, default : 0),
               "arrays of counts are passed on as ints");

typedef const MPI_Fint *in;
typedef MPI_Fint *out;

#define COMM(handle) PMPI_Comm_f2c(*(handle))
#define UNWRAP(...) __VA_ARGS__

/* Defines each symbol through which Fortran may reach a function. The body may call `next`. Under
 * Open MPI, mpi_f08 calls ompi_NAME_f, while mpif.h and the mpi module call mpi_NAME_. */
#ifdef OPEN_MPI
#define BINDING(name, parameters, body)                                                            \
  DEFINE(ompi_##name##_f, parameters, body)                                                        \
  DEFINE(mpi_##name##_, parameters, body)
#else
#define BINDING(name, parameters, body) DEFINE(mpi_##name##_f08_, parameters, body)
#endif

#define DEFINE(symbol, parameters, body)                                                           \
  EXPORTED void symbol(UNWRAP parameters);                                                         \
  void symbol(UNWRAP parameters) {                                                                 \
    DECLARE_NEXT(symbol);                                                                          \
    UNWRAP body;                                                                                   \
  }

/* `arguments` repeats the names in `parameters`. Both lists leave out the trailing error code. */
#define COLLECTIVE(name, parameters, arguments, outcome)                                           \
  BINDING(name, (UNWRAP parameters, out error),                                                    \
          (if (!report(bridge_count_declined(outcome, COMM(comm)), error))                         \
               next(UNWRAP arguments, error)))

/* Returns false if the call was declined. With mpi_f08, `error` is optional. */
static bool report(int outcome, out error) {
  if (outcome != DECLINED && error)
    *error = outcome;
  return outcome != DECLINED;
}

static void free_with(void (*function)(out, out), out comm, out error) {
  struct freeing freeing;
  communicator_begin_free(&freeing, COMM(comm));
  function(comm, error);
  communicator_end_free(&freeing);
}

// clang-format off
BINDING(init, (out error),
        (startup_prepare(__builtin_return_address(0)), next(error), startup_run()))
BINDING(init_thread, (in required, out provided, out error),
        (startup_prepare(__builtin_return_address(0)), next(required, provided, error),
         startup_run()))
BINDING(comm_free, (out comm, out error), (free_with(next, comm, error)))
BINDING(comm_disconnect, (out comm, out error), (free_with(next, comm, error)))
BINDING(comm_set_errhandler, (in comm, in handler, out error),
        (next(comm, handler, error), sequences_note_errhandler_change()))
COLLECTIVE(barrier, (in comm), (comm), serve_barrier(COMM(comm)))
// clang-format on

#ifdef OPEN_MPI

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
#define COUNT_ARRAY(values) ((struct count_array){values, false})
#define EVEN(base, count, type) EVEN_BUFFER_ARGS(buffer(base), *(count), TYPE(type))
#define UNEVEN(base, counts, displacements, type)                                                  \
  UNEVEN_BUFFER_ARGS(buffer(base), COUNT_ARRAY(counts), COUNT_ARRAY(displacements), TYPE(type))

// clang-format off
COLLECTIVE(bcast, (void *data, in count, in type, in root, in comm),
           (data, count, type, root, comm),
           serve_broadcast(EVEN(data, count, type), *root, COMM(comm)))

COLLECTIVE(gather, (void *send, in sent, in send_type, void *recv, in received, in recv_type,
                    in root, in comm),
           (send, sent, send_type, recv, received, recv_type, root, comm),
           serve_gather(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), *root,
                        COMM(comm)))

COLLECTIVE(gatherv, (void *send, in sent, in send_type, void *recv, in received, in to,
                     in recv_type, in root, in comm),
           (send, sent, send_type, recv, received, to, recv_type, root, comm),
           serve_gather(EVEN(send, sent, send_type), UNEVEN(recv, received, to, recv_type), *root,
                        COMM(comm)))

COLLECTIVE(scatter, (void *send, in sent, in send_type, void *recv, in received, in recv_type,
                     in root, in comm),
           (send, sent, send_type, recv, received, recv_type, root, comm),
           serve_scatter(EVEN(send, sent, send_type), EVEN(recv, received, recv_type), *root,
                         COMM(comm)))

COLLECTIVE(scatterv, (void *send, in sent, in from, in send_type, void *recv, in received,
                      in recv_type, in root, in comm),
           (send, sent, from, send_type, recv, received, recv_type, root, comm),
           serve_scatter(UNEVEN(send, sent, from, send_type), EVEN(recv, received, recv_type),
                         *root, COMM(comm)))

COLLECTIVE(allgather, (void *send, in sent, in send_type, void *recv, in received, in recv_type,
                       in comm),
           (send, sent, send_type, recv, received, recv_type, comm),
           serve_all_gather(EVEN(send, sent, send_type), EVEN(recv, received, recv_type),
                            COMM(comm)))

COLLECTIVE(allgatherv, (void *send, in sent, in send_type, void *recv, in received, in to,
                        in recv_type, in comm),
           (send, sent, send_type, recv, received, to, recv_type, comm),
           serve_all_gather(EVEN(send, sent, send_type), UNEVEN(recv, received, to, recv_type),
                            COMM(comm)))

COLLECTIVE(alltoall, (void *send, in sent, in send_type, void *recv, in received, in recv_type,
                      in comm),
           (send, sent, send_type, recv, received, recv_type, comm),
           serve_all_to_all(EVEN(send, sent, send_type), EVEN(recv, received, recv_type),
                            COMM(comm)))

COLLECTIVE(alltoallv, (void *send, in sent, in from, in send_type, void *recv, in received, in to,
                       in recv_type, in comm),
           (send, sent, from, send_type, recv, received, to, recv_type, comm),
           serve_all_to_all(UNEVEN(send, sent, from, send_type),
                            UNEVEN(recv, received, to, recv_type), COMM(comm)))

COLLECTIVE(allreduce, (void *send, void *recv, in count, in type, in op, in comm),
           (send, recv, count, type, op, comm),
           serve_all_reduce(buffer(send), buffer(recv), *count, TYPE(type), OP(op), COMM(comm)))

COLLECTIVE(reduce, (void *send, void *recv, in count, in type, in op, in root, in comm),
           (send, recv, count, type, op, root, comm),
           serve_reduce(buffer(send), buffer(recv), *count, TYPE(type), OP(op), *root, COMM(comm)))

COLLECTIVE(reduce_scatter_block, (void *send, void *recv, in count, in type, in op, in comm),
           (send, recv, count, type, op, comm),
           serve_reduce_scatter_block(buffer(send), buffer(recv), *count, TYPE(type), OP(op),
                                      COMM(comm)))

COLLECTIVE(reduce_scatter, (void *send, void *recv, in counts, in type, in op, in comm),
           (send, recv, counts, type, op, comm),
           serve_reduce_scatter(buffer(send), buffer(recv), COUNT_ARRAY(counts), TYPE(type), OP(op),
                                COMM(comm)))

COLLECTIVE(scan, (void *send, void *recv, in count, in type, in op, in comm),
           (send, recv, count, type, op, comm),
           serve_scan(buffer(send), buffer(recv), *count, TYPE(type), OP(op), false, COMM(comm)))

COLLECTIVE(exscan, (void *send, void *recv, in count, in type, in op, in comm),
           (send, recv, count, type, op, comm),
           serve_scan(buffer(send), buffer(recv), *count, TYPE(type), OP(op), true, COMM(comm)))

/* It is never served, and is intercepted only to count it. */
COLLECTIVE(alltoallw, (void *send, in sent, in from, in send_types, void *recv, in received, in to,
                       in recv_types, in comm),
           (send, sent, from, send_types, recv, received, to, recv_types, comm), DECLINED)
// clang-format on

#endif
