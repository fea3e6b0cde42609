/* MPI requires the same count, datatype and operation on all ranks of a reduction. */
#include "collectives.h"
#include "communicator.h"

#include <string.h>

/* The communicator comes last, so that it is not made for a call that would not use it. */
static struct communicator *begin(int64_t count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                                  struct reduction *reduction) {
  return count >= 0 && datatype_find_reduction(type, op, reduction) ? communicator_find(comm)
                                                                    : NULL;
}

int serve_all_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
                     MPI_Comm comm) {
  struct reduction reduction;
  const struct communicator *on = begin(count, type, op, comm, &reduction);
  if (!on || recv == MPI_IN_PLACE)
    return DECLINED;
  return bridge_conclude(comm,
                         ecclAllReduce(send == MPI_IN_PLACE ? recv : send, recv, (size_t)count,
                                       reduction.type, reduction.op, on->eccl, NULL));
}

int serve_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
                 int root, MPI_Comm comm) {
  struct reduction reduction;
  const struct communicator *on = begin(count, type, op, comm, &reduction);
  if (!on || root < 0 || root >= on->size || (on->rank == root ? recv : send) == MPI_IN_PLACE)
    return DECLINED;
  return bridge_conclude(comm, ecclReduce(send == MPI_IN_PLACE ? recv : send,
                                          on->rank == root ? recv : NULL, (size_t)count,
                                          reduction.type, reduction.op, root, on->eccl, NULL));
}

/* `offsets` is NULL for blocks of equal length. In place, ECCL leaves the result in this rank's
 * block, and MPI at the start of the buffer. */
static int reduce_scatter(const void *send, void *recv, size_t count, const size_t *counts,
                          const size_t *offsets, const struct reduction *reduction,
                          const struct communicator *on) {
  char *block = recv;
  if (send == MPI_IN_PLACE) {
    send = recv;
    if (count)
      block += (offsets ? offsets[on->rank] : (size_t)on->rank * count) * reduction->size;
  }
  ecclResult_t result = offsets ? ecclReduceScatterV(send, counts, offsets, block, count,
                                                     reduction->type, reduction->op, on->eccl, NULL)
                                : ecclReduceScatter(send, block, count, reduction->type,
                                                    reduction->op, on->eccl, NULL);
  if (result == ecclSuccess && block != recv)
    memmove(recv, block, count * reduction->size);
  return bridge_conclude(on->mpi, result);
}

int serve_reduce_scatter_block(const void *send, void *recv, int64_t count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  struct reduction reduction;
  const struct communicator *on = begin(count, type, op, comm, &reduction);
  if (!on || recv == MPI_IN_PLACE)
    return DECLINED;
  return reduce_scatter(send, recv, (size_t)count, NULL, NULL, &reduction, on);
}

int serve_reduce_scatter(const void *send, void *recv, struct numbers counts, MPI_Datatype type,
                         MPI_Op op, MPI_Comm comm) {
  struct reduction reduction;
  struct communicator *on = begin(0, type, op, comm, &reduction);
  if (!on || recv == MPI_IN_PLACE || !counts.values)
    return DECLINED;
  size_t *lengths = on->scratch;
  size_t *offsets = on->scratch + on->size;
  for (int rank = 0; rank < on->size; rank++) {
    if (numbers_at(counts, rank) < 0)
      return DECLINED;
    lengths[rank] = (size_t)numbers_at(counts, rank);
    offsets[rank] = rank ? offsets[rank - 1] + lengths[rank - 1] : 0;
  }
  return reduce_scatter(send, recv, lengths[on->rank], lengths, offsets, &reduction, on);
}
