/* The reductions. MPI requires the same count, datatype and operation on all ranks, so all ranks
 * agree on whether a reduction is served. */
#include "collectives.h"
#include "gathered_reduction.h"

#include <stdlib.h>
#include <string.h>

#define STACK_OUTPUT_BYTES 1024

/* What a reduction needs besides its call. */
struct target {
  struct communicator *communicator; /* NULL if the call is declined */
  enum reduction_method method;
  MPI_Datatype type;
  MPI_Op op;
};

/* Looks the communicator up last, so that a declined call does not create an ECCL communicator. */
static struct target begin(struct call *call, enum call_kind kind, const void *send, void *recv,
                           int64_t count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  struct reduction reduction = {0};
  enum reduction_method method = datatype_find_reduction(type, op, &reduction);
  *call = (struct call){.kind = kind,
                        .type = reduction.type,
                        .op = reduction.op,
                        .element_size = reduction.size,
                        .count = (size_t)count,
                        .send = {.data = send == MPI_IN_PLACE ? recv : (void *)send, .number = 1},
                        .recv = {.data = recv, .number = 1}};
  bool is_declined = count < 0 || method == REDUCTION_DECLINED;
  return (struct target){is_declined ? NULL : communicator_find(comm), method, type, op};
}

__attribute__((noinline)) static ecclResult_t
run_with_staged_output(const struct communicator *communicator, struct call call, size_t bytes) {
  _Alignas(max_align_t) char on_stack[STACK_OUTPUT_BYTES];
  char *staged = bytes <= sizeof on_stack ? on_stack : malloc(bytes);
  char *output = call.recv.data;
  if (!staged) {
    ecclLog(ecclLogError, "the MPI bridge has no memory for a reduction's result");
    call.local_error = ecclSystemError;
  }
  call.recv.data = staged;
  ecclResult_t result = sequence_run(communicator->sequence, &call);
  if (result == ecclSuccess && staged)
    memcpy(output, staged, bytes);
  if (staged != on_stack)
    free(staged);
  return result;
}

/* Overlapping buffers need a temporary output, unless they are identical. A reduce-scatter in place
 * needs one too: ECCL would write this rank's block of the input, whereas MPI writes only the start
 * of the buffer. */
static int run(struct target target, struct call *call) {
  const struct communicator *communicator = target.communicator;
  if (target.method == REDUCTION_GATHERED)
    return gathered_reduction_run(*call, target.type, target.op, communicator);
  size_t input_bytes = call_bytes(call, &call->send);
  size_t output_bytes = call_bytes(call, &call->recv);
  if (call->recv.data &&
      ranges_overlap(call->send.data, input_bytes, call->recv.data, output_bytes)) {
    if (call->send.data != call->recv.data || call->send.number > 1)
      return bridge_report_result(communicator->mpi,
                                  run_with_staged_output(communicator, *call, output_bytes));
    call->overwrites_input = true;
  }
  return bridge_report_result(communicator->mpi, sequence_run(communicator->sequence, call));
}

FLATTENED int serve_all_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  struct call call;
  struct target target = begin(&call, CALL_ALL_REDUCE, send, recv, count, type, op, comm);
  return target.communicator && recv != MPI_IN_PLACE ? run(target, &call) : DECLINED;
}

FLATTENED int serve_reduce(const void *send, void *recv, int64_t count, MPI_Datatype type,
                           MPI_Op op, int root, MPI_Comm comm) {
  struct call call;
  struct target target = begin(&call, CALL_REDUCE, send, recv, count, type, op, comm);
  const struct communicator *communicator = target.communicator;
  if (!communicator || root < 0 || root >= communicator->size ||
      (communicator->rank == root ? recv : send) == MPI_IN_PLACE)
    return DECLINED;
  call.root = root;
  if (communicator->rank != root)
    call.recv = (struct blocks){0};
  return run(target, &call);
}

FLATTENED int serve_reduce_scatter_block(const void *send, void *recv, int64_t count,
                                         MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  struct call call;
  struct target target = begin(&call, CALL_REDUCE_SCATTER, send, recv, count, type, op, comm);
  const struct communicator *communicator = target.communicator;
  if (!communicator || recv == MPI_IN_PLACE)
    return DECLINED;
  call.send.number = communicator->size;
  return run(target, &call);
}

FLATTENED int serve_reduce_scatter(const void *send, void *recv, struct count_array counts,
                                   MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  struct call call;
  struct target target = begin(&call, CALL_REDUCE_SCATTER_V, send, recv, 0, type, op, comm);
  struct communicator *communicator = target.communicator;
  if (!communicator || recv == MPI_IN_PLACE || !counts.values)
    return DECLINED;
  size_t *lengths = communicator->scratch;
  size_t *offsets = communicator->scratch + communicator->size;
  for (int rank = 0; rank < communicator->size; rank++) {
    if (count_array_at(counts, rank) < 0)
      return DECLINED;
    lengths[rank] = (size_t)count_array_at(counts, rank);
    offsets[rank] = rank ? offsets[rank - 1] + lengths[rank - 1] : 0;
  }
  call.count = lengths[communicator->rank];
  call.send = (struct blocks){call.send.data, lengths, offsets, communicator->size};
  return run(target, &call);
}

FLATTENED int serve_scan(const void *send, void *recv, int64_t count, MPI_Datatype type, MPI_Op op,
                         bool is_exclusive, MPI_Comm comm) {
  struct call call;
  struct target target =
      begin(&call, is_exclusive ? CALL_EXSCAN : CALL_SCAN, send, recv, count, type, op, comm);
  if (!target.communicator || recv == MPI_IN_PLACE)
    return DECLINED;
  if (is_exclusive && target.communicator->rank == 0)
    call.recv = (struct blocks){0};
  return run(target, &call);
}
