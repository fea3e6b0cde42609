/* ECCL beside MPI. Everything here is inline, so it suits whichever MPI the program is built with.
 */
#ifndef ECCL_MPI_H
#define ECCL_MPI_H

#include <eccl.h>
#include <mpi.h>

/* ---- Not for programs ----------------------------------------------------------------------- */

static inline int ecclMpiIsRunning_(void) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized && !finalized;
}

static inline const char *ecclMpiLocate_(void *arg, int *rank, int *nranks) {
  MPI_Comm mpiComm = *(MPI_Comm *)arg;
  int isInter = 0;
  if (!ecclMpiIsRunning_())
    return "MPI is not running; call this between MPI_Init and MPI_Finalize";
  if (mpiComm == MPI_COMM_NULL)
    return "the MPI communicator is MPI_COMM_NULL";
  if (MPI_Comm_test_inter(mpiComm, &isInter) != MPI_SUCCESS)
    return "the MPI communicator is not valid";
  if (isInter)
    return "the MPI communicator is an intercommunicator; use MPI_Intercomm_merge first";
  MPI_Comm_rank(mpiComm, rank);
  MPI_Comm_size(mpiComm, nranks);
  return NULL;
}

static inline const char *ecclMpiBroadcast_(void *arg, void *data, size_t bytes) {
  int code = MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, *(MPI_Comm *)arg);
  return code == MPI_SUCCESS ? NULL : "MPI_Bcast failed";
}

/* Most MPIs move messages only from inside a call, a piece at a time. */
static inline int ecclMpiIdle_(void *arg) {
  int level = 0;
  int isMain = 0;
  int rank = 0;
  (void)arg;
  if (!ecclMpiIsRunning_())
    return 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&isMain);
  if (level != MPI_THREAD_MULTIPLE && (!isMain || level == MPI_THREAD_SERIALIZED))
    return 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int probes = 0, found = 0; probes < 32; probes++)
    MPI_Iprobe(rank, 32767, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  return 0;
}

/* ---- For programs --------------------------------------------------------------------------- */

/* A collective over `mpiComm`, whose ranks the new communicator takes. It does not depend on
 * `mpiComm` afterwards. Unless the config has an idle function, a thread that waits in ECCL keeps
 * MPI's messages moving where MPI's thread level allows it. */
static inline ecclResult_t ecclCommInitFromMPI(ecclComm_t *comm, MPI_Comm mpiComm,
                                               const ecclConfig_t *config) {
  ecclRuntime_t runtime = {sizeof runtime, "ecclCommInitFromMPI", ecclMpiLocate_, ecclMpiBroadcast_,
                           &mpiComm};
  ecclConfig_t withIdle = ECCL_CONFIG_INITIALIZER;
  if (config)
    withIdle = *config;
  if (!withIdle.idle)
    withIdle.idle = ecclMpiIdle_;
  return ecclCommInitFromRuntime(comm, &runtime, &withIdle);
}

#endif
