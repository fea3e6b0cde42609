/* The ranks that mpirun started and their ECCL communicator, and how a fatal error ends them. Every
 * part of eccl-perf uses it. The benchmarks have one thread, so nothing in perf/ takes a lock. */
#ifndef ECCL_PERF_JOB_H
#define ECCL_PERF_JOB_H

#include <eccl.h>

struct job {
  int rank, nranks;
  ecclComm_t comm;
};

/* Initializes MPI. */
void job_start(struct job *job, int *argc, char ***argv);
/* Replaces MPI_ERRORS_ARE_FATAL by a handler that also aborts the job. The MPI bridge must assume
 * that such a handler returns. Call this before the first MPI collective. */
void job_set_errhandler(void);
/* Creates the ECCL communicator, with the ranks of MPI_COMM_WORLD. */
void job_connect(struct job *job);

_Noreturn void job_abort(const char *what, const char *why);
/* The next two functions abort the whole job when they fail. */
void job_require(ecclResult_t result);
void *job_allocate(size_t count, size_t size);

#endif
