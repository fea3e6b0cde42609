typedef int mpi_count;
typedef int mpi_displacement;
#define NAME(name) name
#include "entries.h"

EXPORTED int MPI_Barrier(MPI_Comm comm) {
  OR_ELSE(serve_barrier(comm), MPI_Barrier, comm);
}
