/* A collective call in ECCL's terms. data_movement.c and reductions.c build it, and sequence.c
 * issues it. It holds no MPI handle, so a background thread can repeat the call without calling
 * MPI. The module has no state. */
#ifndef ECCL_MPI_CALL_H
#define ECCL_MPI_CALL_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>

enum call_kind {
  /* These calls synchronize: unless the count is 0, no rank completes one before all have made
   * it. */
  CALL_BARRIER,
  CALL_ALL_REDUCE,
  CALL_ALL_GATHER,
  CALL_ALL_TO_ALL,
  CALL_REDUCE_SCATTER,
  LAST_SYNCHRONIZING_CALL = CALL_REDUCE_SCATTER,

  CALL_BROADCAST,
  CALL_REDUCE,
  CALL_SCAN,
  CALL_EXSCAN,
  CALL_GATHER,
  CALL_GATHER_V,
  CALL_SCATTER,
  CALL_SCATTER_V,
  CALL_ALL_GATHER_V,
  CALL_ALL_TO_ALL_V,
  CALL_REDUCE_SCATTER_V
};

/* One of a call's buffers. Counts and offsets are in elements. */
struct blocks {
  char *data;
  size_t *counts, *offsets; /* NULL if each block has the call's count */
  int number;               /* 0 if this rank does not use the buffer */
};

/* Cold functions take a call by value. Its address then never escapes from the function that built
 * it, so the compiler can drop the code for all other kinds of call. */
struct call {
  enum call_kind kind;
  int root;
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t element_size, count;
  struct blocks send, recv;
  /* A block of an uneven gather or scatter may be shorter than its receiver allows. If `received`
   * is not NULL, it gets the length of each block that arrived. */
  size_t *received;
  bool overwrites_input;
  /* If not ecclSuccess, the call fails with this error and sends nothing. */
  ecclResult_t local_error;
};

ecclResult_t call_issue(const struct call *call, ecclComm_t comm);

static inline bool call_synchronizes(const struct call *call) {
  return call->kind == CALL_BARRIER || (call->kind <= LAST_SYNCHRONIZING_CALL && call->count);
}

/* The bytes in all blocks together. */
static inline size_t call_bytes(const struct call *call, const struct blocks *blocks) {
  size_t elements = blocks->counts ? 0 : (size_t)blocks->number * call->count;
  for (int block = 0; blocks->counts && block < blocks->number; block++)
    elements += blocks->counts[block];
  return elements * call->element_size;
}

/* The input size of an average rank, computed so that all ranks get the same value. It is 0 for the
 * calls in which no rank knows the counts of the others. */
static inline size_t call_agreed_bytes(const struct call *call) {
  switch (call->kind) {
  case CALL_GATHER_V:
  case CALL_SCATTER_V:
  case CALL_ALL_TO_ALL_V:
    return 0;
  case CALL_ALL_GATHER_V:
    return call_bytes(call, &call->recv) / (size_t)call->recv.number;
  case CALL_ALL_TO_ALL:
  case CALL_REDUCE_SCATTER:
  case CALL_REDUCE_SCATTER_V:
    return call_bytes(call, &call->send);
  default:
    return call->count * call->element_size;
  }
}

static inline bool ranges_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  return a_bytes && b_bytes && (uintptr_t)a < (uintptr_t)b + b_bytes &&
         (uintptr_t)b < (uintptr_t)a + a_bytes;
}

#endif
