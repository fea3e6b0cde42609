/* A profiling tool, for C and Fortran. Rank 0 prints the calls that it saw. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int inits, barriers, scans, frees;

static void print_counts(void) {
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0)
    printf("the tool saw %d inits, %d barriers, %d scans and %d frees\n", inits, barriers, scans,
           frees);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

#ifndef BARRIER_ONLY
int MPI_Init(int *argc, char ***argv) {
  inits++;
  return PMPI_Init(argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  inits++;
  /* Bypasses the bridge, so that the bridge sees MPI's own call return late on rank 1. */
  bool is_late = getenv("TOOL_IS_LATE") != NULL;
  __typeof__(PMPI_Init_thread) *init = PMPI_Init_thread;
  if (is_late)
    init = dlsym(RTLD_NEXT, "PMPI_Init_thread");
  int code = init(argc, argv, required, provided);
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 1 && is_late)
    usleep(330000);
  if (rank == 1 && getenv("TOOL_WAITS"))
    PMPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return code;
}

int MPI_Scan(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  scans++;
  return PMPI_Scan(send, recv, count, type, op, comm);
}

int MPI_Comm_free(MPI_Comm *comm) {
  frees++;
  return PMPI_Comm_free(comm);
}
#endif

int MPI_Barrier(MPI_Comm comm) {
  barriers++;
  return PMPI_Barrier(comm);
}

int MPI_Finalize(void) {
  print_counts();
  return PMPI_Finalize();
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#if defined(OPEN_MPI) && !defined(BARRIER_ONLY)
void pmpi_init_(int *error);
void pmpi_scan_(void *send, void *recv, int *count, int *type, int *op, int *comm, int *error);
void pmpi_comm_free_(int *comm, int *error);

void mpi_init_(int *error) {
  inits++;
  pmpi_init_(error);
}

void mpi_scan_(void *send, void *recv, int *count, int *type, int *op, int *comm, int *error) {
  scans++;
  pmpi_scan_(send, recv, count, type, op, comm, error);
}

void mpi_comm_free_(int *comm, int *error) {
  frees++;
  pmpi_comm_free_(comm, error);
}

void mpi_finalize_(int *error) {
  *error = MPI_Finalize();
}
#endif
