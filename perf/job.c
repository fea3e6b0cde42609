#include "job.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

void job_abort(const char *what, const char *why) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  fprintf(stderr, "eccl-perf: rank %d: %s: %s\n", rank, what, why);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  exit(EXIT_FAILURE);
}

void job_require(ecclResult_t result) {
  if (result != ecclSuccess)
    job_abort(ecclGetErrorString(result), ecclGetLastError(NULL));
}

void *job_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory)
    job_abort("out of memory", "try a smaller --maxbytes or --iters");
  return memory;
}

void job_start(struct job *job, int *argc, char ***argv) {
  MPI_Init(argc, argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &job->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job->nranks);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void handle_mpi_error(MPI_Comm *comm, int *code, ...) {
  (void)comm;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(*code, text, &length);
  job_abort("an MPI call failed", text);
}

void job_set_errhandler(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(handle_mpi_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
}

void job_connect(struct job *job) {
  ecclUniqueId id = {{0}};
  if (job->rank == 0)
    job_require(ecclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  job_require(ecclCommInitRank(&job->comm, job->nranks, id, job->rank));
}
