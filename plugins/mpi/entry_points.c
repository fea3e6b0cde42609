/* The C entry points with int counts. */
typedef int mpi_count;
typedef int mpi_displacement;
#define NAME(name) name
#include "entry_points.h"

EXPORTED int MPI_Barrier(MPI_Comm comm) {
  SERVE_OR_FORWARD(serve_barrier(comm), MPI_Barrier, comm);
}
