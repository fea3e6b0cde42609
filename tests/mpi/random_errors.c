/* Two threads make random collectives while the ranks drift apart. In some calls, one rank passes a
 * wrong count. All other calls must succeed, and every call that succeeds must have the right
 * result. */
#include "unmodified.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum collective { BCAST, REDUCE, GATHER, SCATTER, ALLREDUCE, ALLGATHER, ALLTOALL, COLLECTIVES };

enum { CALLS = 60, CALLS_PER_ERROR = 8, MAX_INTS = 60000 };

struct params {
  enum collective collective;
  int count, root, seed;
  bool in_place;
  int faulty_rank; /* the rank that gives too small a count, or -1 */
};

struct worker {
  pthread_t thread;
  MPI_Comm comm;
  unsigned random; /* the same on all ranks */
  int send[MAX_INTS * MAX_RANKS], recv[MAX_INTS * MAX_RANKS];
};

static int random_below(struct worker *worker, int limit) {
  return rand_r(&worker->random) / 16 % limit;
}

static int input(const struct params *params, int rank, int index) {
  return params->seed + 7 * index + rank;
}

static int output(const struct params *params, int index) {
  int block = index / params->count;
  int place = index % params->count;
  switch (params->collective) {
  case BCAST:
    return input(params, params->root, index);
  case SCATTER:
    return input(params, params->root, world_rank * params->count + index);
  case GATHER:
  case ALLGATHER:
    return input(params, block, place);
  case ALLTOALL:
    return input(params, block, world_rank * params->count + place);
  default:
    return world_size * input(params, 0, index) + world_size * (world_size - 1) / 2;
  }
}

static int call(const struct params *params, int *send, int *recv, MPI_Comm comm) {
  int count = params->count - (world_rank == params->faulty_rank);
  int root = params->root;
  void *own = params->in_place ? MPI_IN_PLACE : send;
  switch (params->collective) {
  case BCAST:
    return MPI_Bcast(recv, count, MPI_INT, root, comm);
  case REDUCE:
    return MPI_Reduce(world_rank == root ? own : send, recv, count, MPI_INT, MPI_SUM, root, comm);
  case GATHER:
    return MPI_Gather(send, count, MPI_INT, recv, count, MPI_INT, root, comm);
  case SCATTER:
    return MPI_Scatter(send, count, MPI_INT, recv, count, MPI_INT, root, comm);
  case ALLREDUCE:
    return MPI_Allreduce(own, recv, count, MPI_INT, MPI_SUM, comm);
  case ALLGATHER:
    return MPI_Allgather(send, count, MPI_INT, recv, count, MPI_INT, comm);
  default:
    return MPI_Alltoall(own, count, MPI_INT, recv, count, MPI_INT, comm);
  }
}

static void check(struct worker *worker, const struct params *params) {
  for (int i = 0; i < params->count * world_size; i++)
    worker->send[i] = worker->recv[i] = input(params, world_rank, i);
  served_calls++;
  int code = call(params, worker->send, worker->recv, worker->comm);
  enum collective collective = params->collective;
  bool receives = world_rank == params->root || (collective != REDUCE && collective != GATHER);
  bool sends_only =
      !receives || (world_rank == params->root && (collective == BCAST || collective == SCATTER));
  EXPECT(code == MPI_SUCCESS || params->faulty_rank >= 0);
  if (world_rank == params->faulty_rank) {
    EXPECT(code != MPI_SUCCESS || sends_only);
    return;
  }
  bool has_all_blocks = collective == GATHER || collective == ALLGATHER || collective == ALLTOALL;
  int count = params->count * (has_all_blocks ? world_size : 1);
  for (int i = 0; receives && code == MPI_SUCCESS && i < count; i++)
    EXPECT(worker->recv[i] == output(params, i));
}

static void *work(void *argument) {
  /* These counts lie on both sides of the sizes at which barriers replace logging. */
  static const int counts[] = {2, 2, 100, 4097, 9000, MAX_INTS};
  struct worker *worker = argument;
  for (int number = 0; number < CALLS; number++) {
    struct params params = {.seed = 1000 * number};
    params.collective = (enum collective)random_below(worker, COLLECTIVES);
    params.count = counts[random_below(worker, LENGTH(counts))];
    params.root = random_below(worker, world_size);
    params.in_place = random_below(worker, 2);
    params.faulty_rank =
        random_below(worker, CALLS_PER_ERROR) ? -1 : random_below(worker, world_size);
    if (random_below(worker, 4 * world_size) == world_rank)
      usleep(1000);
    check(worker, &params);
  }
  MPI_Comm_free(&worker->comm);
  return NULL;
}

void test_random_errors(void) {
  static struct worker workers[2];
  static unsigned seed;
  for (int i = 0; i < LENGTH(workers); i++) {
    workers[i].random = ++seed;
    MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    MPI_Comm_set_errhandler(workers[i].comm, MPI_ERRORS_RETURN);
  }
  for (int i = 0; i < LENGTH(workers); i++)
    pthread_create(&workers[i].thread, NULL, work, &workers[i]);
  for (int i = 0; i < LENGTH(workers); i++)
    pthread_join(workers[i].thread, NULL);
}
