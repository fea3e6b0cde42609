#include "mpi_baseline.h"

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI_Init may change them. */
bool mpi_job_start(struct job *job, int *argc, char ***argv) {
  (void)job;
  (void)argc;
  (void)argv;
  return false;
}

struct mpi_call *mpi_call_create(const struct collective *collective, const struct call *call,
                                 const struct element_type *type,
                                 const struct reduction *reduction) {
  (void)collective;
  (void)call;
  (void)type;
  (void)reduction;
  return NULL;
}

/* The options that lead to the rest are rejected unless MPI has started the job. */

static _Noreturn void fail(void) {
  job_abort("MPI", "this build has none");
}

void mpi_set_errhandler(void) {
  fail();
}

const char *mpi_call_skip_reason(const struct mpi_call *mpi) {
  (void)mpi;
  fail();
}

void mpi_call_run(const struct call *call) {
  (void)call;
  fail();
}
