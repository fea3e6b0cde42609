/* A rank without the bridge is already running the program, so a collective or a message on
 * MPI_COMM_WORLD might match one of the program's calls. The handshake uses MPI_Comm_create_group
 * instead, which matches only the same call with the same tag. That call cannot be cancelled, so a
 * watchdog aborts the job if it does not complete. */
#include "handshake.h"

#include "bridge.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* All ranks leave MPI_Init at about the same time, but a large job connects slowly. */
#define DEADLINE_SECONDS 10
#define RANKS_PER_FURTHER_SECOND 100

/* The deadline if MPI_Init does not wait for the other ranks, which may then start at any time. */
#define LONG_DEADLINE_SECONDS 1800

#define TAG 0x6ecc

#ifdef OPEN_MPI
extern bool ompi_async_mpi_init, ompi_mpi_param_check;

static bool init_waits_for_all_ranks(void) {
  return !ompi_async_mpi_init;
}

/* Open MPI sends the messages of this call as ordinary messages, which MPI_ANY_TAG matches unless
 * their tag is negative. Open MPI accepts a negative tag while its argument checks are off. Some
 * builds cannot turn the checks off, and get the positive tag. */
static int create_group(MPI_Group group, MPI_Comm *created) {
  bool checks = ompi_mpi_param_check;
  MPI_Errhandler handler;
  PMPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
  PMPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  ompi_mpi_param_check = false;
  int code = PMPI_Comm_create_group(MPI_COMM_WORLD, group, -TAG, created);
  ompi_mpi_param_check = checks;
  PMPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  PMPI_Errhandler_free(&handler);
  return code == MPI_ERR_TAG ? PMPI_Comm_create_group(MPI_COMM_WORLD, group, TAG, created) : code;
}
#else
static bool init_waits_for_all_ranks(void) {
  return true;
}

static int create_group(MPI_Group group, MPI_Comm *created) {
  return PMPI_Comm_create_group(MPI_COMM_WORLD, group, TAG, created);
}
#endif

static int deadline_seconds;
static atomic_bool is_complete;

/* Once a job is aborted, MPICH's launcher drops the output that it has not read yet. */
static void wait_until_log_is_read(void) {
  int unread = 0;
  for (int ms = 0; ms < 2000 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; ms++)
    usleep(1000);
}

static void abort_job(const char *reason) {
  bridge_log(ecclLogError,
             "%s; put the bridge first in LD_PRELOAD on every rank, as in `mpirun env "
             "LD_PRELOAD=... program`, or on no rank",
             reason);
  wait_until_log_is_read();
  PMPI_Abort(MPI_COMM_WORLD, 1);
}

/* Counts seconds instead of reading the clock, so that time spent suspended does not count. */
static bool completes_within(int seconds) {
  for (int second = 0; second < seconds && !is_complete; second++)
    sleep(1);
  return is_complete;
}

static void watchdog(void *unused) {
  (void)unused;
  if (completes_within(deadline_seconds))
    return;
  if (!init_waits_for_all_ranks()) {
    ecclLog(ecclLogWarn, "the MPI bridge is waiting in MPI_Init for ranks that start late, or that "
                         "lack the bridge in LD_PRELOAD");
    if (completes_within(LONG_DEADLINE_SECONDS))
      return;
  }
  abort_job("some ranks have not started the MPI bridge in MPI_Init");
}

bool handshake_agree(uint64_t hash, bool *flag) {
  int size = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size == 1)
    return true;
  deadline_seconds = DEADLINE_SECONDS + size / RANKS_PER_FURTHER_SECOND;
  MPI_Group world;
  MPI_Comm bridge_comm = MPI_COMM_NULL;
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  if (!bridge_start_thread(watchdog, NULL) || create_group(world, &bridge_comm) != MPI_SUCCESS)
    abort_job("the MPI bridge cannot check that all ranks have loaded it");
  /* After a bitwise OR, a bit that differs between ranks is set in both words. The words travel as
   * bytes, so ranks with different byte orders differ too. */
  uint64_t ones_and_zeros[] = {hash, ~hash, *flag};
  PMPI_Comm_set_errhandler(bridge_comm, MPI_ERRORS_ARE_FATAL);
  PMPI_Allreduce(MPI_IN_PLACE, ones_and_zeros, sizeof ones_and_zeros, MPI_BYTE, MPI_BOR,
                 bridge_comm);
  is_complete = true;
  PMPI_Comm_free(&bridge_comm);
  PMPI_Group_free(&world);
  *flag = ones_and_zeros[2] != 0;
  return !(ones_and_zeros[0] & ones_and_zeros[1]);
}
