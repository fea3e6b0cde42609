/* The ranks of the benchmark and their ECCL communicator, and how a fatal error ends them. Every
 * part of eccl-perf uses it. The benchmarks have one thread, so nothing in perf/ takes a lock. */
#ifndef ECCL_PERF_JOB_H
#define ECCL_PERF_JOB_H

#include <eccl.h>
#include <stdbool.h>

struct job {
  int rank, nranks;
  ecclComm_t comm;
  const char *mpi_version; /* NULL unless MPI has started the ranks */
};

enum combination { COMBINE_MAX, COMBINE_SUM };

/* How the ranks work together without the library that is being measured. */
struct launcher {
  void (*barrier)(void);
  void (*broadcast)(void *data, size_t bytes);
  void (*combine)(double *values, size_t count, enum combination how);
  void (*end)(bool has_failed); /* may be NULL */
};

/* For mpi_job_start and own_ranks_start. */
void job_init(struct job *job, const struct launcher *launcher, int rank, int nranks);
/* Creates the ECCL communicator. */
void job_connect(struct job *job);
/* All ranks call it last. */
void job_finish(void);

void job_barrier(void);
/* Gives all ranks the data of rank 0, which is no longer than an ecclUniqueId. */
void job_broadcast(void *data, size_t bytes);
/* Combines each value over all ranks. */
void job_combine(double *values, size_t count, enum combination how);

_Noreturn void job_abort(const char *what, const char *why);
/* The next two functions abort the whole job when they fail. */
void job_require(ecclResult_t result);
void *job_allocate(size_t count, size_t size);

#endif
