/* A collective as ECCL runs it. It refers to nothing of MPI's, so any thread can repeat it. */
#ifndef ECCL_MPI_CALL_H
#define ECCL_MPI_CALL_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>

enum call_kind {
  /* Unless its count is 0, none of these completes before all ranks have made it. */
  CALL_BARRIER,
  CALL_ALL_REDUCE,
  CALL_ALL_GATHER,
  CALL_ALL_TO_ALL,
  CALL_REDUCE_SCATTER,
  LAST_SYNCHRONIZING_CALL = CALL_REDUCE_SCATTER,

  CALL_BROADCAST,
  CALL_REDUCE,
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

/* Functions off the path of short calls take it by value. Its address then stays with its maker,
 * and the compiler can drop all that does not apply to its kind. */
struct call {
  enum call_kind kind;
  int root;
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t element_size, count;
  struct blocks send, recv;
  /* The blocks of an uneven gather or scatter may be shorter than the receiver allows for. If this
   * is not NULL, it gets the length of each. */
  size_t *received;
  bool overwrites_input;
  ecclResult_t local_error; /* if not ecclSuccess, this rank cannot make the call */
};

ecclResult_t call_issue(const struct call *call, ecclComm_t comm);

static inline bool call_synchronizes(const struct call *call) {
  return call->kind == CALL_BARRIER || (call->kind <= LAST_SYNCHRONIZING_CALL && call->count);
}

/* Of all blocks together. */
static inline size_t call_bytes(const struct call *call, const struct blocks *blocks) {
  size_t elements = blocks->counts ? 0 : (size_t)blocks->number * call->count;
  for (int block = 0; blocks->counts && block < blocks->number; block++)
    elements += blocks->counts[block];
  return elements * call->element_size;
}

/* The size of a typical rank's input, as all ranks know it alike; 0 if they do not. */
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
