#include "gathered_reduction.h"

#include "collectives.h"
#include "packing.h"

#include <stdlib.h>
#include <string.h>

/* The work grows with the number of ranks, whereas that of MPI's own algorithms grows with its
 * logarithm. An input counts as at least MIN_INPUT_BYTES, for the cost of applying the operator. */
#define MAX_GATHERED_BYTES ((size_t)128 << 10)
#define MIN_INPUT_BYTES 512

#define ALIGNMENT 64

struct memory {
  _Alignas(ALIGNMENT) char on_stack[1024];
  char *allocated;
};

static char *reserve(struct memory *memory, size_t bytes) {
  memory->allocated = bytes <= sizeof memory->on_stack ? NULL : malloc(bytes);
  return bytes <= sizeof memory->on_stack ? memory->on_stack : memory->allocated;
}

/* Returns a buffer for `count` elements, whose data may lie anywhere around it; or NULL. An
 * operator may copy whole structures, so their padding is covered too. */
static char *reserve_elements(struct memory *memory, const struct datatype *datatype,
                              size_t count) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lower = 0;
  MPI_Aint true_extent = 0;
  PMPI_Type_get_extent(datatype->handle, &lower, &extent);
  PMPI_Type_get_true_extent(datatype->handle, &true_lower, &true_extent);
  MPI_Aint last = (MPI_Aint)(count - 1) * extent;
  MPI_Aint upper =
      lower + extent > true_lower + true_extent ? lower + extent : true_lower + true_extent;
  MPI_Aint start = ((lower < true_lower ? lower : true_lower) + (last < 0 ? last : 0)) & -ALIGNMENT;
  char *data = reserve(memory, (size_t)(upper + (last > 0 ? last : 0) - start));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return data ? (char *)((uintptr_t)data - (uintptr_t)start) : NULL;
}

/* The packed operands of this rank's result, one from each of the first `terms` ranks. */
struct operands {
  char *first;
  size_t stride, count;
  int terms;
};

static bool unpack(const struct datatype *datatype, const struct operands *operands, int rank,
                   void *elements) {
  const char *packed = operands->first + (size_t)rank * operands->stride;
  size_t bytes = operands->count * datatype->size;
  if (!datatype->is_contiguous)
    return packing_unpack(datatype, elements, operands->count, packed, bytes);
  return elements && memcpy(elements, packed, bytes);
}

/* MPI_Reduce_local overwrites its right operand, so the ranks are taken from the last one down. */
static bool combine(const struct datatype *datatype, MPI_Op op, const struct operands *operands,
                    void *result) {
  struct memory memory;
  memory.allocated = NULL;
  char *left = datatype->is_contiguous ? operands->first
                                       : reserve_elements(&memory, datatype, operands->count);
  bool works = left && unpack(datatype, operands, operands->terms - 1, result);
  for (int rank = operands->terms - 2; works && rank >= 0; rank--) {
    if (datatype->is_contiguous)
      left = operands->first + (size_t)rank * operands->stride;
    works =
        (datatype->is_contiguous || unpack(datatype, operands, rank, left)) &&
        PMPI_Reduce_local(left, result, (int)operands->count, datatype->handle, op) == MPI_SUCCESS;
  }
  free(memory.allocated);
  return works;
}

static size_t own_offset(const struct call *call, int rank) {
  if (call->send.offsets)
    return call->send.offsets[rank];
  return call->send.number > 1 ? (size_t)rank * call->count : 0;
}

int gathered_reduction_run(struct call call, MPI_Datatype type, MPI_Op op,
                           const struct communicator *communicator) {
  struct datatype datatype;
  int rank = communicator->rank;
  size_t most = MAX_GATHERED_BYTES / (size_t)communicator->size;
  call.element_size = 1;
  size_t count = call_bytes(&call, &call.send);
  if (!datatype_describe(type, &datatype) || !datatype.size || most < MIN_INPUT_BYTES ||
      count > most / datatype.size)
    return DECLINED;
  size_t bytes = count * datatype.size;
  size_t offset = own_offset(&call, rank) * datatype.size;
  struct memory memory;
  char *gathered = reserve(&memory, bytes * (size_t)communicator->size);
  const struct buffer_args *input = EVEN_BUFFER_ARGS(call.send.data, (int64_t)count, type);
  const struct buffer_args *inputs = EVEN_BUFFER_ARGS(gathered, (int64_t)bytes, MPI_BYTE);
  int code = call.kind == CALL_REDUCE ? serve_gather(input, inputs, call.root, communicator->mpi)
                                      : serve_all_gather(input, inputs, communicator->mpi);
  bool is_scan = call.kind == CALL_SCAN || call.kind == CALL_EXSCAN;
  int terms = is_scan ? rank + (call.kind == CALL_SCAN) : communicator->size;
  if (code == MPI_SUCCESS && call.recv.number && call.count &&
      !combine(&datatype, op, &(struct operands){gathered + offset, bytes, call.count, terms},
               call.recv.data)) {
    ecclLog(ecclLogError, "the MPI bridge could not apply a reduction's operation: the receive "
                          "buffer is NULL, MPI rejects the operation, or memory ran out");
    code = bridge_report_result(communicator->mpi, ecclInvalidArgument);
  }
  free(memory.allocated);
  return code;
}
