/* Creating and freeing communicators, threads, and waits under the bridge. */
#include "unmodified.h"

#include <dirent.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Checks that a served all-gather over `comm` finds the same members as MPI's own. */
static void check_members(MPI_Comm comm) {
  int size = 0;
  int members[2][MAX_RANKS] = {{0}};
  MPI_Comm_size(comm, &size);
  PMPI_Allgather(&world_rank, 1, MPI_INT, members[0], 1, MPI_INT, comm);
  ++*(size > 1 ? &served_calls : &declined_calls);
  MPI_Allgather(&world_rank, 1, MPI_INT, members[1], 1, MPI_INT, comm);
  EXPECT(memcmp(members[0], members[1], sizeof members[0]) == 0);
}

static void check_and_free(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL)
    return;
  check_members(comm);
  MPI_Comm_free(&comm);
}

static int count_descriptors(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/fd");
  EXPECT(folder);
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

void test_communicators(void) {
  MPI_Comm made;
  check_members(MPI_COMM_WORLD);
  MPI_Comm_dup(MPI_COMM_WORLD, &made);
  check_and_free(made);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, true, &made);
  check_and_free(made);
  MPI_Comm inter = case_intercommunicator();
  MPI_Intercomm_merge(inter, world_rank % 2 == 0, &made);
  MPI_Comm_free(&inter);
  check_and_free(made);

  /* MPI hands out the same handle again, for other members in another order. */
  enum { ROUNDS = 20 };
  int before = count_descriptors();
  for (int round = 0; round < ROUNDS; round++) {
    int color = world_rank == round % (world_size + 1) ? MPI_UNDEFINED : 0;
    MPI_Comm_split(MPI_COMM_WORLD, color, round % 2 ? -world_rank : world_rank, &made);
    check_and_free(made);
  }
  EXPECT(count_descriptors() < before + ROUNDS / 2);

  /* This communicator is left for MPI_Finalize to free. */
  MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, -world_rank, &made);
  check_members(made);
  check_members(MPI_COMM_WORLD);
}

static int clean_up(MPI_Comm comm, int keyval, void *value, void *extra) {
  (void)comm, (void)keyval, (void)value, (void)extra;
  check_members(MPI_COMM_WORLD);
  return MPI_SUCCESS;
}

void test_clean_up(void) {
  int keyval = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &keyval, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
}

/* `value` is a communicator to free first, as a library frees its private copy. */
static int barrier_in_delete_callback(MPI_Comm comm, int keyval, void *value, void *extra) {
  (void)keyval, (void)extra;
  check_and_free(*(MPI_Comm *)value);
  declined_calls++;
  return MPI_Barrier(comm);
}

void test_delete_callbacks(void) {
  int keyval = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, barrier_in_delete_callback, &keyval, NULL);
  for (int round = 0; round < 4; round++) {
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Comm_split(MPI_COMM_WORLD, 0, round % 2 ? -world_rank : world_rank, &comm);
    MPI_Comm_dup(comm, &copy);
    /* The order of setting decides whether the callback runs before the bridge's own. */
    bool sets_first = round < 2 || world_rank == 0;
    if (sets_first)
      MPI_Comm_set_attr(comm, keyval, &copy);
    check_members(comm);
    if (!sets_first)
      MPI_Comm_set_attr(comm, keyval, &copy);
    EXPECT((round % 2 ? MPI_Comm_disconnect : MPI_Comm_free)(&comm) == MPI_SUCCESS);
  }

  /* Under MPICH, a request postpones the callbacks on rank 0. MPICH 4.2 aborts on a collective in a
   * postponed callback, even without the bridge. */
#if !defined(MPICH_NUMVERSION) || MPICH_NUMVERSION < 40200000
  for (int round = 0; round < 3; round++) {
    MPI_Comm comm;
    MPI_Comm none = MPI_COMM_NULL;
    MPI_Request holder = MPI_REQUEST_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (round == 0)
      check_members(comm);
    MPI_Comm_set_attr(comm, keyval, &none);
    if (round == 1)
      check_members(comm);
    if (world_rank == 0)
      MPI_Recv_init(NULL, 0, MPI_INT, 1, 0, comm, &holder);
    MPI_Comm_free(&comm);
    if (world_rank == 0)
      MPI_Request_free(&holder);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    check_and_free(comm);
  }
#endif
  MPI_Comm_free_keyval(&keyval);
}

static void barrier(void *unused) {
  (void)unused;
  SERVED(MPI_Barrier(MPI_COMM_WORLD));
}

/* Rank 0 makes no MPI call but collectives, none of which waits long, until its message arrives. */
static void poll_through_collectives(void) {
  static char message[1 << 20];
  MPI_Request request;
  if (world_rank == 0)
    MPI_Isend(message, sizeof message, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  else
    MPI_Irecv(message, sizeof message, MPI_BYTE, world_rank == 1 ? 0 : MPI_PROC_NULL, 0,
              MPI_COMM_WORLD, &request);
  for (int arrived = 0; !arrived;) {
    if (world_rank == 1)
      MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    served_calls++;
    MPI_Allreduce(MPI_IN_PLACE, &arrived, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void test_progress(void) {
  barrier(NULL);
  case_send_during(barrier, NULL);
  poll_through_collectives();
}

struct worker {
  pthread_t thread;
  MPI_Comm comm;
  int index;
};

static void *broadcast_with_gaps(void *argument) {
  struct worker *worker = argument;
  for (int round = 0; round < 30; round++) {
    struct {
      double value;
      int index;
    } pair = {world_rank + round, worker->index};
    SERVED(MPI_Bcast(&pair, 1, MPI_DOUBLE_INT, round % world_size, worker->comm));
    EXPECT(pair.value == round % world_size + round && pair.index == worker->index);
  }
  MPI_Comm_free(&worker->comm);
  return NULL;
}

void test_threads(void) {
  struct worker workers[2];
  for (int i = 0; i < LENGTH(workers); i++) {
    workers[i].index = i;
    MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
  }
  for (int i = 0; i < LENGTH(workers); i++)
    pthread_create(&workers[i].thread, NULL, broadcast_with_gaps, &workers[i]);
  for (int i = 0; i < LENGTH(workers); i++)
    pthread_join(workers[i].thread, NULL);
}

/* Rank 1 arrives after the ECCL_TIMEOUT that the test sets has passed. */
void test_late_rank(void) {
  barrier(NULL);
  if (world_rank == 1)
    usleep(200000);
  barrier(NULL);
}
