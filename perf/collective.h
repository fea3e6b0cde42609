/* The constant table of collectives: how each uses its buffers, and how to call it in ECCL.
 * options.c looks collectives up here, and workload.c calls them. */
#ifndef ECCL_PERF_COLLECTIVE_H
#define ECCL_PERF_COLLECTIVE_H

#include <eccl.h>
#include <stdbool.h>

/* The baseline is what ECCL is compared with: MPI, or the host copies of --compare plain. */
enum library { LIBRARY_ECCL, LIBRARY_BASELINE, LIBRARY_COUNT };

/* The arguments for both libraries, computed in advance so that only the call itself is timed. */
struct call {
  char *send, *recv;
  size_t count, bytes;
  bool in_place;
  int root, rank, nranks;

  ecclComm_t comm;
  ecclStream_t stream; /* NULL unless the buffers are on a device */
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t *counts, *offsets; /* one entry for each rank's block */
  struct mpi_call *mpi;     /* NULL in a build without MPI */
};

static inline int next_rank(const struct call *call) {
  return call->rank + 1 == call->nranks ? 0 : call->rank + 1;
}

static inline int previous_rank(const struct call *call) {
  return call->rank == 0 ? call->nranks - 1 : call->rank - 1;
}

static inline int partner_rank(const struct call *call) {
  return (call->rank ^ 1) < call->nranks ? call->rank ^ 1 : call->rank;
}

enum flow {
  FLOW_NONE,
  FLOW_WHOLE,    /* the whole size goes in and comes out */
  FLOW_GATHER,   /* one block goes in and all come out */
  FLOW_SCATTER,  /* all blocks go in and one comes out */
  FLOW_EXCHANGE, /* one block goes to each rank and one comes from each */
};

enum trait {
  REDUCES = 1,
  FROM_ROOT = 2,
  TO_ROOT = 4,
  UNEVEN = 8,
  NEVER_IN_PLACE = 16,
  NOT_TUNED = 32,  /* the collective has no algorithms, or no size that all ranks know */
  ROUND_TRIP = 64, /* between partners */
  INCLUSIVE_PREFIX = 128,
  EXCLUSIVE_PREFIX = 256,
};

struct collective {
  const char *name;
  enum flow flow;
  unsigned traits;
  /* How many times a ring algorithm would send each block round, which gives the bus bandwidth. It
   * is 0 if one link carries the whole size. */
  int ring_passes;
  ecclResult_t (*eccl)(const struct call *call);
};

/* Ends with an entry that has no name. */
extern const struct collective collectives[];

/* Ignores underscores, dashes and letter case. Returns NULL for an unknown name. */
const struct collective *collective_named(const char *name);

/* How many ranks' inputs make up the result of a reduction on this rank. */
static inline int collective_terms(const struct collective *collective, const struct call *call) {
  if (collective->traits & (INCLUSIVE_PREFIX | EXCLUSIVE_PREFIX))
    return call->rank + !(collective->traits & EXCLUSIVE_PREFIX);
  return call->nranks;
}

/* The bus bandwidth divided by the algorithm bandwidth. */
double collective_bus_factor(const struct collective *collective, int nranks);

#endif
