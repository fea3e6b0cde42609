/* The bridge starts and ends with MPI. */
#ifndef ECCL_MPI_STARTUP_H
#define ECCL_MPI_STARTUP_H

/* Another MPI would crash on this one's handles. The process ends, as it does when MPI_Init fails.
 * `caller` is an address in the code that starts MPI. */
void startup_refuse_another_mpi(const void *caller);

#endif
