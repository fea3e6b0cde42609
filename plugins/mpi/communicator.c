#include "communicator.h"

#include "symbols.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* All ranks are known to be present when ECCL starts, so this timeout ends only a start-up that the
 * network blocks. */
#define START_TIMEOUT_MS 60000

static int keyval = MPI_KEYVAL_INVALID;

/* Attribute values that mark a communicator as left to MPI, or as freed by the program. */
static struct communicator left_to_mpi, freed;

/* MPICH postpones a communicator's delete callbacks while a request refers to it, perhaps on only
 * some ranks. Attributes cannot be read while they are being deleted, so a suffix on the
 * communicator's name marks it as freed instead. */
#define FREED_SUFFIX " (freed)"
static atomic_bool has_postponed_callbacks;

static pthread_mutex_t communicators_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, communicator) communicators;

/* An attribute look-up takes a good part of a short collective's time, so each thread caches its
 * latest one. MPI reuses handles, so the cache is valid only until any communicator is freed. */
static atomic_ullong free_count = 1;
static _Thread_local struct {
  MPI_Comm comm;
  unsigned long long free_count;
  struct communicator *found;
} cache;

/* The communicators that this thread is in the middle of freeing. */
static _Thread_local const struct freeing *innermost_freeing;

/* ---- Creating ---- */

/* A process from MPI_Comm_spawn or MPI_Comm_connect may be running without the bridge. If one
 * member finds a process from outside its MPI_COMM_WORLD, all members do, so the ranks agree. */
static bool is_within_world(MPI_Comm comm) {
  MPI_Group members;
  MPI_Group world;
  MPI_Group outsiders;
  int count = 0;
  PMPI_Comm_group(comm, &members);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_difference(members, world, &outsiders);
  PMPI_Group_size(outsiders, &count);
  if (outsiders != MPI_GROUP_EMPTY)
    PMPI_Group_free(&outsiders);
  PMPI_Group_free(&world);
  PMPI_Group_free(&members);
  return count == 0;
}

static bool is_true_on_all_ranks(MPI_Comm comm, int condition) {
  return PMPI_Allreduce(MPI_IN_PLACE, &condition, 1, MPI_INT, MPI_LAND, comm) == MPI_SUCCESS &&
         condition;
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

static bool init_eccl_comm(struct communicator *communicator) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  PMPI_Comm_get_name(communicator->mpi, name, &length);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = START_TIMEOUT_MS;
  config.commName = name;
  config.idle = bridge_idle;
  ecclRuntime_t runtime = {sizeof runtime, "the MPI bridge", locate,
                           broadcast,      communicator,     .replacesCollectives = true};
  bool errors_are_fatal =
      is_true_on_all_ranks(communicator->mpi, bridge_errors_are_fatal(communicator->mpi));
  ecclComm_t comm = NULL;
  if (ecclCommInitFromRuntime(&comm, &runtime, &config) == ecclSuccess &&
      ecclCommSetTimeout(comm, 0) == ecclSuccess)
    communicator->sequence = sequence_create(comm, communicator->mpi, !errors_are_fatal);
  if (is_true_on_all_ranks(communicator->mpi, communicator->sequence != NULL))
    return true;
  if (communicator->sequence)
    sequence_destroy(communicator->sequence);
  else
    ecclCommAbort(comm);
  if (communicator->rank == 0)
    ecclLog(ecclLogWarn,
            "ECCL could not start on an MPI communicator, so MPI keeps its collectives");
  return false;
}

COLD static struct communicator *create_communicator(MPI_Comm comm) {
  int is_inter = 0;
  int size = 0;
  PMPI_Comm_test_inter(comm, &is_inter);
  PMPI_Comm_size(comm, &size);
  if (is_inter || size == 1 || !is_within_world(comm))
    return &left_to_mpi;

  struct communicator *created = calloc(1, sizeof *created + 4 * (size_t)size * sizeof(size_t));
  if (created) {
    created->mpi = comm;
    created->size = size;
    PMPI_Comm_rank(comm, &created->rank);
  }
  if (!is_true_on_all_ranks(comm, created != NULL) || !created || !init_eccl_comm(created)) {
    free(created);
    return &left_to_mpi;
  }
  pthread_mutex_lock(&communicators_mutex);
  LIST_INSERT_HEAD(&communicators, created, link);
  pthread_mutex_unlock(&communicators_mutex);
  return created;
}

/* ---- Finding ---- */

static bool is_being_freed(MPI_Comm comm) {
  for (const struct freeing *each = innermost_freeing; each; each = each->outer)
    if (each->comm == comm)
      return true;
  return false;
}

static bool is_named_freed(MPI_Comm comm) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  int suffix = (int)strlen(FREED_SUFFIX);
  PMPI_Comm_get_name(comm, name, &length);
  return length >= suffix && strcmp(name + length - suffix, FREED_SUFFIX) == 0;
}

/* Returns NULL if the result must not be cached, because MPI may soon reuse the handle. */
__attribute__((noinline)) static struct communicator *look_up(MPI_Comm comm) {
  struct communicator *found = NULL;
  int is_set = 0;
  if (keyval == MPI_KEYVAL_INVALID || comm == MPI_COMM_NULL || is_being_freed(comm) ||
      (has_postponed_callbacks && is_named_freed(comm)) ||
      PMPI_Comm_get_attr(comm, keyval, &found, &is_set) != MPI_SUCCESS)
    return NULL;
  if (!is_set) {
    found = create_communicator(comm);
    PMPI_Comm_set_attr(comm, keyval, found);
  }
  return found;
}

struct communicator *communicator_find(MPI_Comm comm) {
  unsigned long long free_count_now = atomic_load_explicit(&free_count, memory_order_relaxed);
  if (cache.comm != comm || cache.free_count != free_count_now) {
    struct communicator *found = look_up(comm);
    if (!found)
      return NULL;
    cache.found = found->sequence ? found : NULL;
    cache.comm = comm;
    cache.free_count = free_count_now;
  }
  return cache.found;
}

EXPORTED int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler) {
  DECLARE_NEXT(MPI_Comm_set_errhandler);
  int code = next(comm, errhandler);
  sequences_note_errhandler_change();
  return code;
}

/* ---- Freeing ---- */

static void mark_name_as_freed(MPI_Comm comm) {
  char name[MPI_MAX_OBJECT_NAME] = "";
  int length = 0;
  int max_length = (int)(sizeof name - sizeof FREED_SUFFIX);
  PMPI_Comm_get_name(comm, name, &length);
  memcpy(name + (length < max_length ? length : max_length), FREED_SUFFIX, sizeof FREED_SUFFIX);
  PMPI_Comm_set_name(comm, name);
  has_postponed_callbacks = true;
}

static int delete_attribute(MPI_Comm comm, int key, void *value, void *extra) {
  (void)key, (void)extra;
  struct communicator *communicator = value;
  free_count++;
  if (communicator == &freed && !is_being_freed(comm))
    mark_name_as_freed(comm);
  if (communicator == &left_to_mpi || communicator == &freed)
    return MPI_SUCCESS;
  pthread_mutex_lock(&communicators_mutex);
  LIST_REMOVE(communicator, link);
  pthread_mutex_unlock(&communicators_mutex);
  sequence_destroy(communicator->sequence);
  free(communicator);
  return MPI_SUCCESS;
}

void communicator_begin_free(struct freeing *freeing, MPI_Comm comm) {
  *freeing = (struct freeing){comm, innermost_freeing};
  innermost_freeing = freeing;
  free_count++;
  if (keyval == MPI_KEYVAL_INVALID || comm == MPI_COMM_NULL || comm == MPI_COMM_WORLD ||
      comm == MPI_COMM_SELF)
    return;
  /* MPI deletes the newest attribute first, and the bridge's callback must run before the
   * program's. Replacing a value does not make an attribute newer, so delete it and add it
   * again. */
  PMPI_Comm_set_attr(comm, keyval, &left_to_mpi);
  PMPI_Comm_delete_attr(comm, keyval);
  PMPI_Comm_set_attr(comm, keyval, &freed);
}

void communicator_end_free(const struct freeing *freeing) {
  innermost_freeing = freeing->outer;
}

static int free_with(int (*function)(MPI_Comm *), MPI_Comm *comm) {
  struct freeing freeing;
  communicator_begin_free(&freeing, comm ? *comm : MPI_COMM_NULL);
  int code = function(comm);
  communicator_end_free(&freeing);
  return code;
}

EXPORTED int MPI_Comm_free(MPI_Comm *comm) {
  DECLARE_NEXT(MPI_Comm_free);
  return free_with(next, comm);
}

EXPORTED int MPI_Comm_disconnect(MPI_Comm *comm) {
  DECLARE_NEXT(MPI_Comm_disconnect);
  return free_with(next, comm);
}

void communicators_start(void) {
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_attribute, &keyval, NULL);
  free_count++;
}

/* Waits in MPI, because ECCL would warn of a stall if a sequence waited there for a rank that is
 * still computing. */
static void await_all_ranks(void) {
  MPI_Request request;
  int is_done = PMPI_Ibarrier(MPI_COMM_WORLD, &request) != MPI_SUCCESS;
  while (!is_done && PMPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done)
    bridge_pause();
}

void communicators_finish(void) {
  if (keyval != MPI_KEYVAL_INVALID)
    await_all_ranks();
  while (!LIST_EMPTY(&communicators) &&
         PMPI_Comm_delete_attr(LIST_FIRST(&communicators)->mpi, keyval) == MPI_SUCCESS) {
  }
  sequences_finish();
  if (keyval != MPI_KEYVAL_INVALID)
    PMPI_Comm_free_keyval(&keyval);
  free_count++;
}
