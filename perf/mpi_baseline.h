/* All that eccl-perf takes from MPI: ranks that mpirun has started, and each collective to compare
 * with. mpi_absent.c stands in for mpi_baseline.c in a build without MPI. */
#ifndef ECCL_PERF_MPI_BASELINE_H
#define ECCL_PERF_MPI_BASELINE_H

#include "collective.h"
#include "element.h"
#include "job.h"

/* Initializes MPI. Returns false in a build without it. */
bool mpi_job_start(struct job *job, int *argc, char ***argv);
/* Replaces MPI_ERRORS_ARE_FATAL by a handler that also aborts the job. The MPI bridge must assume
 * that such a handler returns. Call this before the first MPI collective. */
void mpi_set_errhandler(void);

/* Prepares the same work in MPI. `call` has its blocks, and `reduction` may be NULL. */
struct mpi_call *mpi_call_create(const struct collective *collective, const struct call *call,
                                 const struct element_type *type,
                                 const struct reduction *reduction);
/* Returns why MPI cannot make the call, or NULL if it can. */
const char *mpi_call_skip_reason(const struct mpi_call *mpi);
/* MPI's error handler ends the job if the call fails. */
void mpi_call_run(const struct call *call);

#endif
