/* A module that, like mpi4py, loads MPI into a program that is not linked with an MPI. */
#include <mpi.h>
#include <stddef.h>

__attribute__((visibility("default"))) int use_mpi(void);

int use_mpi(void) {
  return MPI_Init(NULL, NULL) || MPI_Barrier(MPI_COMM_WORLD) || MPI_Finalize();
}
