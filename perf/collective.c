/* Each collective in ECCL, followed by the same work in MPI. */
#include "collective.h"

#include <ctype.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static const void *send_in_mpi(const struct call *call) {
  return call->in_place ? MPI_IN_PLACE : call->send;
}

static const void *send_to_root_in_mpi(const struct call *call) {
  return call->rank == call->root ? send_in_mpi(call) : call->send;
}

/* In place, MPI leaves a rank's block at the start of its input. */
static void *reduced_block_in_mpi(const struct call *call) {
  return call->in_place ? call->send : call->recv;
}

static ecclResult_t all_reduce(const struct call *call) {
  return ecclAllReduce(call->send, call->recv, call->count, call->type, call->op, call->comm,
                       call->stream);
}

static int all_reduce_in_mpi(const struct call *call) {
  return MPI_Allreduce(send_in_mpi(call), call->recv, (int)call->count, call->mpi_type,
                       call->mpi_op, WORLD);
}

static ecclResult_t reduce(const struct call *call) {
  return ecclReduce(call->send, call->recv, call->count, call->type, call->op, call->root,
                    call->comm, call->stream);
}

static int reduce_in_mpi(const struct call *call) {
  return MPI_Reduce(send_to_root_in_mpi(call), call->recv, (int)call->count, call->mpi_type,
                    call->mpi_op, call->root, WORLD);
}

static ecclResult_t broadcast(const struct call *call) {
  return ecclBroadcast(call->send, call->recv, call->count, call->type, call->root, call->comm,
                       call->stream);
}

/* MPI's broadcast has one buffer, whereas ECCL's root also fills its output. The root makes that
 * copy after the broadcast, so that no peer waits for it. */
static int broadcast_in_mpi(const struct call *call) {
  bool is_root = call->rank == call->root;
  int result = MPI_Bcast(is_root ? call->send : call->recv, (int)call->count, call->mpi_type,
                         call->root, WORLD);
  if (is_root && !call->in_place)
    memcpy(call->recv, call->send, call->bytes);
  return result;
}

static ecclResult_t all_gather(const struct call *call) {
  return ecclAllGather(call->send, call->recv, call->count, call->type, call->comm, call->stream);
}

static int all_gather_in_mpi(const struct call *call) {
  return MPI_Allgather(send_in_mpi(call), (int)call->count, call->mpi_type, call->recv,
                       (int)call->count, call->mpi_type, WORLD);
}

static ecclResult_t reduce_scatter(const struct call *call) {
  return ecclReduceScatter(call->send, call->recv, call->count, call->type, call->op, call->comm,
                           call->stream);
}

static int reduce_scatter_in_mpi(const struct call *call) {
  return MPI_Reduce_scatter_block(send_in_mpi(call), reduced_block_in_mpi(call), (int)call->count,
                                  call->mpi_type, call->mpi_op, WORLD);
}

static ecclResult_t all_to_all(const struct call *call) {
  return ecclAlltoAll(call->send, call->recv, call->count, call->type, call->comm, call->stream);
}

static int all_to_all_in_mpi(const struct call *call) {
  return MPI_Alltoall(send_in_mpi(call), (int)call->count, call->mpi_type, call->recv,
                      (int)call->count, call->mpi_type, WORLD);
}

static ecclResult_t gather(const struct call *call) {
  return ecclGather(call->send, call->recv, call->count, call->type, call->root, call->comm,
                    call->stream);
}

static int gather_in_mpi(const struct call *call) {
  return MPI_Gather(send_to_root_in_mpi(call), (int)call->count, call->mpi_type, call->recv,
                    (int)call->count, call->mpi_type, call->root, WORLD);
}

static ecclResult_t scatter(const struct call *call) {
  return ecclScatter(call->send, call->recv, call->count, call->type, call->root, call->comm,
                     call->stream);
}

static int scatter_in_mpi(const struct call *call) {
  void *recv = call->in_place && call->rank == call->root ? MPI_IN_PLACE : call->recv;
  return MPI_Scatter(call->send, (int)call->count, call->mpi_type, recv, (int)call->count,
                     call->mpi_type, call->root, WORLD);
}

static ecclResult_t all_gather_v(const struct call *call) {
  return ecclAllGatherV(call->send, call->counts[call->rank], call->recv, call->counts,
                        call->offsets, call->type, call->comm, call->stream);
}

static int all_gather_v_in_mpi(const struct call *call) {
  return MPI_Allgatherv(send_in_mpi(call), call->mpi_counts[call->rank], call->mpi_type, call->recv,
                        call->mpi_counts, call->mpi_offsets, call->mpi_type, WORLD);
}

static ecclResult_t reduce_scatter_v(const struct call *call) {
  return ecclReduceScatterV(call->send, call->counts, call->offsets, call->recv,
                            call->counts[call->rank], call->type, call->op, call->comm,
                            call->stream);
}

static int reduce_scatter_v_in_mpi(const struct call *call) {
  return MPI_Reduce_scatter(send_in_mpi(call), reduced_block_in_mpi(call), call->mpi_counts,
                            call->mpi_type, call->mpi_op, WORLD);
}

static ecclResult_t all_to_all_v(const struct call *call) {
  return ecclAlltoAllv(call->send, call->counts, call->offsets, call->type, call->recv,
                       call->counts, call->offsets, call->type, call->comm, call->stream);
}

static int all_to_all_v_in_mpi(const struct call *call) {
  return MPI_Alltoallv(send_in_mpi(call), call->mpi_counts, call->mpi_offsets, call->mpi_type,
                       call->recv, call->mpi_counts, call->mpi_offsets, call->mpi_type, WORLD);
}

static ecclResult_t barrier(const struct call *call) {
  return ecclBarrier(call->comm, call->stream);
}

static int barrier_in_mpi(const struct call *call) {
  (void)call;
  return MPI_Barrier(WORLD);
}

static int next_rank(const struct call *call) {
  return call->rank + 1 == call->nranks ? 0 : call->rank + 1;
}

static int previous_rank(const struct call *call) {
  return call->rank == 0 ? call->nranks - 1 : call->rank - 1;
}

/* A rejected call fails its whole group, so only the result of ecclGroupEnd needs checking. */
static ecclResult_t sendrecv(const struct call *call) {
  ecclGroupStart();
  ecclSend(call->send, call->count, call->type, next_rank(call), call->comm, call->stream);
  ecclRecv(call->recv, call->count, call->type, previous_rank(call), call->comm, call->stream);
  return ecclGroupEnd();
}

static int sendrecv_in_mpi(const struct call *call) {
  return MPI_Sendrecv(call->send, (int)call->count, call->mpi_type, next_rank(call), 0, call->recv,
                      (int)call->count, call->mpi_type, previous_rank(call), 0, WORLD,
                      MPI_STATUS_IGNORE);
}

const struct collective collectives[] = {
    {"all_reduce", FLOW_WHOLE, REDUCES, 2, all_reduce, all_reduce_in_mpi},
    {"reduce", FLOW_WHOLE, REDUCES | TO_ROOT, 0, reduce, reduce_in_mpi},
    {"broadcast", FLOW_WHOLE, FROM_ROOT, 0, broadcast, broadcast_in_mpi},
    {"all_gather", FLOW_GATHER, 0, 1, all_gather, all_gather_in_mpi},
    {"reduce_scatter", FLOW_SCATTER, REDUCES, 1, reduce_scatter, reduce_scatter_in_mpi},
    {"all_to_all", FLOW_EXCHANGE, 0, 1, all_to_all, all_to_all_in_mpi},
    {"gather", FLOW_GATHER, TO_ROOT, 1, gather, gather_in_mpi},
    {"scatter", FLOW_SCATTER, FROM_ROOT, 1, scatter, scatter_in_mpi},
    {"all_gather_v", FLOW_GATHER, UNEVEN, 1, all_gather_v, all_gather_v_in_mpi},
    {"reduce_scatter_v", FLOW_SCATTER, REDUCES | UNEVEN, 1, reduce_scatter_v,
     reduce_scatter_v_in_mpi},
    {"all_to_all_v", FLOW_EXCHANGE, UNEVEN | NOT_TUNED, 1, all_to_all_v, all_to_all_v_in_mpi},
    {"barrier", FLOW_NONE, NEVER_IN_PLACE, 0, barrier, barrier_in_mpi},
    {"sendrecv", FLOW_WHOLE, NEVER_IN_PLACE | NOT_TUNED, 0, sendrecv, sendrecv_in_mpi},
    {.name = NULL},
};

static bool same_letters(const char *left, const char *right) {
  for (;; left++, right++) {
    left += strspn(left, "_");
    right += strspn(right, "_");
    if (tolower((unsigned char)*left) != tolower((unsigned char)*right))
      return false;
    if (!*left)
      return true;
  }
}

const struct collective *collective_named(const char *name) {
  for (const struct collective *collective = collectives; collective->name; collective++)
    if (same_letters(name, collective->name))
      return collective;
  return NULL;
}

double collective_bus_factor(const struct collective *collective, int nranks) {
  return collective->ring_passes ? collective->ring_passes * (nranks - 1.0) / nranks : 1;
}
