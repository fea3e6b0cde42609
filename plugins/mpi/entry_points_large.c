/* The large-count forms of MPI 4, which one rank may call while another calls the plain form. */
#include <mpi.h>

#if MPI_VERSION >= 4
_Static_assert(sizeof(MPI_Count) == sizeof(MPI_Aint), "struct count_array reads both as MPI_Count");
typedef MPI_Count mpi_count;
typedef MPI_Aint mpi_displacement;
#define NAME(name) name##_c
#include "entry_points.h"
#endif
