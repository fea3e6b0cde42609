#include "communicator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* All ranks are known to be present by then, so this ends only a start-up that the network blocks.
 */
#define START_TIMEOUT_MS 60000

static int keyval = MPI_KEYVAL_INVALID;

/* The attribute of every communicator that is left to MPI. */
static struct communicator left_to_mpi;

static pthread_mutex_t living_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, communicator) living;

/* Looking up an attribute takes a good part of a short collective's time. MPI reuses handles, so
 * the last answer holds only until some communicator is freed. */
static atomic_ullong frees = 1;
static _Thread_local struct {
  MPI_Comm comm;
  unsigned long long frees;
  struct communicator *found;
} last;

/* The communicators that this thread is in the middle of freeing. */
static _Thread_local const struct dying {
  MPI_Comm comm;
  const struct dying *outer;
} * dying;

/* ---- Making ---- */

/* A process from MPI_Comm_spawn or MPI_Comm_connect may be running without the bridge. If one
 * member sees such a stranger, all do. */
static bool is_within_world(MPI_Comm comm) {
  MPI_Group members;
  MPI_Group world;
  MPI_Group strangers;
  int count = 0;
  PMPI_Comm_group(comm, &members);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_difference(members, world, &strangers);
  PMPI_Group_size(strangers, &count);
  if (strangers != MPI_GROUP_EMPTY)
    PMPI_Group_free(&strangers);
  PMPI_Group_free(&world);
  PMPI_Group_free(&members);
  return count == 0;
}

static bool holds_on_all_ranks(MPI_Comm comm, int claim) {
  return PMPI_Allreduce(MPI_IN_PLACE, &claim, 1, MPI_INT, MPI_LAND, comm) == MPI_SUCCESS && claim;
}

static const char *locate(void *argument, int *rank, int *size) {
  const struct communicator *communicator = argument;
  *rank = communicator->rank;
  *size = communicator->size;
  return NULL;
}

static const char *broadcast(void *argument, void *data, size_t bytes) {
  const struct communicator *communicator = argument;
  int code = PMPI_Bcast(data, (int)bytes, MPI_BYTE, 0, communicator->mpi);
  return code == MPI_SUCCESS ? NULL : "MPI_Bcast failed";
}

static bool join(struct communicator *communicator) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  PMPI_Comm_get_name(communicator->mpi, name, &length);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = START_TIMEOUT_MS;
  config.commName = name;
  config.idle = bridge_idle;
  ecclRuntime_t runtime = {sizeof runtime, "the MPI bridge", locate, broadcast, communicator};
  bool joined = ecclCommInitFromRuntime(&communicator->eccl, &runtime, &config) == ecclSuccess &&
                ecclCommSetTimeout(communicator->eccl, 0) == ecclSuccess;
  if (holds_on_all_ranks(communicator->mpi, joined))
    return true;
  ecclCommAbort(communicator->eccl);
  if (communicator->rank == 0)
    ecclLog(ecclLogWarn, "ECCL did not start on a communicator, so MPI keeps its collectives");
  return false;
}

static struct communicator *adopt(MPI_Comm comm) {
  int is_inter = 0;
  int size = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_size(comm, &size);
  if (is_inter || size == 1 || !is_within_world(comm))
    return &left_to_mpi;

  struct communicator *made = calloc(1, sizeof *made + 4 * (size_t)size * sizeof(size_t));
  if (made) {
    made->mpi = comm;
    made->size = size;
    PMPI_Comm_rank(comm, &made->rank);
  }
  if (!holds_on_all_ranks(comm, made != NULL) || !made || !join(made)) {
    free(made);
    return &left_to_mpi;
  }
  pthread_mutex_lock(&living_mutex);
  LIST_INSERT_HEAD(&living, made, link);
  pthread_mutex_unlock(&living_mutex);
  return made;
}

/* ---- Finding ---- */

static bool is_dying(MPI_Comm comm) {
  for (const struct dying *each = dying; each; each = each->outer)
    if (each->comm == comm)
      return true;
  return false;
}

static struct communicator *look_up(MPI_Comm comm) {
  struct communicator *found = NULL;
  int is_set = 0;
  if (keyval == MPI_KEYVAL_INVALID || comm == MPI_COMM_NULL || is_dying(comm) ||
      PMPI_Comm_get_attr(comm, keyval, &found, &is_set) != MPI_SUCCESS)
    return NULL;
  if (!is_set) {
    found = adopt(comm);
    PMPI_Comm_set_attr(comm, keyval, found);
  }
  return found->eccl ? found : NULL;
}

struct communicator *communicator_find(MPI_Comm comm) {
  unsigned long long frees_now = atomic_load_explicit(&frees, memory_order_relaxed);
  if (last.comm != comm || last.frees != frees_now) {
    last.found = look_up(comm);
    last.comm = comm;
    last.frees = frees_now;
  }
  return last.found;
}

/* ---- Freeing ---- */

static int release(MPI_Comm comm, int key, void *value, void *extra) {
  (void)comm, (void)key, (void)extra;
  struct communicator *communicator = value;
  frees++;
  if (communicator == &left_to_mpi)
    return MPI_SUCCESS;
  pthread_mutex_lock(&living_mutex);
  LIST_REMOVE(communicator, link);
  pthread_mutex_unlock(&living_mutex);
  ecclCommDestroy(communicator->eccl);
  free(communicator);
  return MPI_SUCCESS;
}

/* The program's delete callbacks may call collectives on `comm`, before or after `release`, and
 * that order may differ between ranks. So MPI gets them all. */
static int free_with(int (*function)(MPI_Comm *), MPI_Comm *comm) {
  struct dying entry = {comm ? *comm : MPI_COMM_NULL, dying};
  /* MPICH puts the callbacks off while a request holds `comm`, perhaps on only some ranks. */
  if (keyval != MPI_KEYVAL_INVALID && entry.comm != MPI_COMM_NULL && entry.comm != MPI_COMM_WORLD)
    PMPI_Comm_set_attr(entry.comm, keyval, &left_to_mpi);
  dying = &entry;
  frees++;
  int code = function(comm);
  frees++;
  dying = entry.outer;
  return code;
}

EXPORTED int MPI_Comm_free(MPI_Comm *comm) {
  return free_with(PMPI_Comm_free, comm);
}

EXPORTED int MPI_Comm_disconnect(MPI_Comm *comm) {
  return free_with(PMPI_Comm_disconnect, comm);
}

void communicators_start(void) {
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release, &keyval, NULL);
  frees++;
}

void communicators_finish(void) {
  while (!LIST_EMPTY(&living) &&
         PMPI_Comm_delete_attr(LIST_FIRST(&living)->mpi, keyval) == MPI_SUCCESS) {
  }
  PMPI_Comm_free_keyval(&keyval);
  frees++;
}
