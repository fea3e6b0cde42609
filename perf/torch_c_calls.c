/* Times the C call that each blocking call of torch.distributed makes, on float32. torch_peers.py
 * compiles and loads this file. */
#include <eccl.h>
#include <string.h>
#include <time.h>

const int id_bytes = sizeof(ecclUniqueId);

int open_comm(const ecclUniqueId *id, int own_rank, int ranks);
int close_comm(void);
double time_c_calls(const char *name, size_t count, void *const *buffers, int calls, int root);

static ecclComm_t comm;
static int rank, size;

int open_comm(const ecclUniqueId *id, int own_rank, int ranks) {
  rank = own_rank;
  size = ranks;
  return ecclCommInitRank(&comm, size, *id, rank);
}

int close_comm(void) {
  return ecclCommDestroy(comm);
}

enum kind {
  ALL_REDUCE,
  REDUCE,
  BROADCAST,
  ALL_GATHER,
  REDUCE_SCATTER,
  ALL_TO_ALL,
  GATHER,
  SCATTER,
  BARRIER,
  SEND_RECV,
};

static ecclResult_t call(enum kind kind, void *send, void *recv, size_t count, int root) {
  switch (kind) {
  case ALL_REDUCE:
    return ecclAllReduce(send, recv, count, ecclFloat32, ecclSum, comm, NULL);
  case REDUCE:
    return ecclReduce(send, recv, count, ecclFloat32, ecclSum, root, comm, NULL);
  case BROADCAST:
    return ecclBroadcast(send, recv, count, ecclFloat32, root, comm, NULL);
  case ALL_GATHER:
    return ecclAllGather(send, recv, count, ecclFloat32, comm, NULL);
  case REDUCE_SCATTER:
    return ecclReduceScatter(send, recv, count, ecclFloat32, ecclSum, comm, NULL);
  case ALL_TO_ALL:
    return ecclAlltoAll(send, recv, count, ecclFloat32, comm, NULL);
  case GATHER:
    return ecclGather(send, recv, count, ecclFloat32, root, comm, NULL);
  case SCATTER:
    return ecclScatter(send, recv, count, ecclFloat32, root, comm, NULL);
  case BARRIER:
    return ecclBarrier(comm, NULL);
  default:
    if (rank == root)
      return ecclSend(send, count, ecclFloat32, (root + 1) % size, comm, NULL);
    return rank == (root + 1) % size ? ecclRecv(recv, count, ecclFloat32, root, comm, NULL)
                                     : ecclSuccess;
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* `buffers` has an input and an output for each call. Returns the seconds, or -1 after an error. */
double time_c_calls(const char *name, size_t count, void *const *buffers, int calls, int root) {
  static const char *const names[] = {"all_reduce", "reduce",         "broadcast",
                                      "all_gather", "reduce_scatter", "all_to_all",
                                      "gather",     "scatter",        "barrier"};
  enum kind kind = ALL_REDUCE;
  while (kind < SEND_RECV && strcmp(name, names[kind]) != 0)
    kind++;
  /* Python has run since the ranks last met, and for a different time on each. */
  if (ecclBarrier(comm, NULL))
    return -1;
  double start = now();
  for (int i = 0; i < calls; i++, buffers += 2)
    if (call(kind, buffers[0], buffers[1], count, root))
      return -1;
  return now() - start;
}
