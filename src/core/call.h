/* One rank's view of a collective call: all that an algorithm may know. */
#ifndef ECCL_CORE_CALL_H
#define ECCL_CORE_CALL_H

#include "core/signature.h"
#include "reduce/reduce.h"

/* A buffer's division among the ranks, in elements. Without arrays, blocks of `longest` follow each
 * other until `total` runs out. */
struct blocks {
  const size_t *counts, *offsets;
  size_t longest, total;
};

static inline size_t block_offset(const struct blocks *blocks, int rank) {
  if (blocks->counts)
    return blocks->counts[rank] ? blocks->offsets[rank] : 0;
  return size_min((size_t)rank * blocks->longest, blocks->total);
}

static inline size_t block_count(const struct blocks *blocks, int rank) {
  if (blocks->counts)
    return blocks->counts[rank];
  return size_min(blocks->longest, blocks->total - block_offset(blocks, rank));
}

struct topology;
struct plan;
struct call;

/* Adds one round's steps to the plan, and returns whether another round follows. */
typedef bool planner(struct plan *plan, const struct call *call, size_t round);

struct call {
  struct signature signature;
  int rank, size;
  planner *planner;
  const char *algorithm_name;
  const struct topology *topology;
  size_t chunk; /* the most elements of one block in one frame */
  bool in_place;
  bool allows_zero_copy; /* no step changes a part of the buffers that has been sent and not
                            answered */
  bool is_nontemporal;   /* as it writes its output; see base/nontemporal.h */

  /* A buffer that is not divided is block 0. Neither pointer is NULL. */
  const void *input;
  void *output;
  struct blocks input_blocks, output_blocks;
  size_t element_size, accumulator_size;
  char scalar[TYPE_MAX_SIZE]; /* of SIGNATURE_PREMUL_SUM */
};

#endif
