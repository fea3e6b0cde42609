/* One call of any collective, with generated input, guard bytes around its buffers and a known
 * result. */
#ifndef ECCL_TESTS_CALL_H
#define ECCL_TESTS_CALL_H

#include "support/job.h"
#include "support/reference.h"

enum kind {
  ALL_REDUCE,
  REDUCE,
  REDUCE_SCATTER,
  REDUCE_SCATTER_V,
  SCAN,
  EXSCAN,
  BROADCAST,
  ALL_GATHER,
  ALL_GATHER_V,
  GATHER,
  GATHER_V,
  SCATTER,
  SCATTER_V,
  ALL_TO_ALL,
  ALL_TO_ALL_V,
  BARRIER,
  SHIFT, /* each rank sends to the one `root` places on, and receives, in one group */
  KIND_COUNT,
  REDUCTION_COUNT = BROADCAST,
  COLLECTIVE_COUNT = SHIFT
};

/* A set of kinds has a bit for each. */
#define KIND(kind) (1U << (kind))
#define ALL_REDUCTIONS (KIND(REDUCTION_COUNT) - 1)
#define ALL_COLLECTIVES (KIND(COLLECTIVE_COUNT) - 1)

/* The send or the receive buffer. */
struct side {
  int blocks;
  size_t counts[RANK_CAPACITY], offsets[RANK_CAPACITY];
  int order[RANK_CAPACITY]; /* the blocks, by ascending address */
  char *data;
  char *memory; /* the data and its guards; NULL if it is inside the other buffer */
  size_t memory_bytes;
};

struct call {
  /* All ranks set these alike. */
  enum kind kind;
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t count; /* with uneven counts, the largest that a block may have */
  int root;     /* taken modulo the number of ranks */
  bool in_place;
  bool null_if_unused;
  bool inexact;   /* see struct reduction */
  bool zero_copy; /* the buffers come from ecclMemAlloc; ranks may differ in this alone */
  uint64_t seed;  /* picks the data, the alignments and any uneven layout */

  /* call_prepare sets these. */
  ecclComm_t comm;
  int rank, ranks;
  struct side send, recv;
};

/* The collective's name in the library's tables. */
const char *kind_name(enum kind kind);
/* How many blocks of `count` elements the larger buffer holds. */
int kind_blocks(enum kind kind, int ranks);

/* Draws every parameter but the count at random. */
struct call call_draw(enum kind kind, uint64_t *random);

void call_prepare(struct call *call, ecclComm_t comm);
ecclResult_t call_issue(const struct call *call, ecclStream_t stream);
/* Checks the result, the input and the guards, and frees the buffers. */
void call_verify(struct call *call);
void call_release(struct call *call);

/* Prepares and issues. */
void call_start(struct call *call, ecclComm_t comm, ecclStream_t stream);
/* Prepares, issues without a stream and verifies. */
void call_run(struct call call, ecclComm_t comm);

/* An int32 sum, for tests that are about something else. */
struct call sum_of(size_t count);
/* Runs one call of every kind. */
void exercise(ecclComm_t comm);

/* Calls `body` once for each algorithm of each collective in the set `kinds`, with a communicator
 * on which that algorithm is forced. All ranks call this together. */
void for_each_algorithm(unsigned kinds, void (*body)(enum kind kind, ecclComm_t comm));

#endif
