/* The ranks that mpirun started, and how they give up. */
#ifndef ECCL_PERF_JOB_H
#define ECCL_PERF_JOB_H

#include <eccl.h>

struct job {
  int rank, nranks;
  ecclComm_t comm;
};

/* Makes a communicator of MPI_COMM_WORLD's ranks. */
void job_connect(struct job *job);

_Noreturn void job_abort(const char *what, const char *why);
/* These two end the whole job when they fail. */
void job_require(ecclResult_t result);
void *job_allocate(size_t count, size_t size);

#endif
