/* One rank's description of a collective call. It is all that an algorithm may know.
 *
 * api/ fills in the arguments, collectives/ the algorithm, and schedule/ runs the result. A call is
 * plain data, and does not change once its request has been started. */
#ifndef ECCL_CORE_CALL_H
#define ECCL_CORE_CALL_H

#include "core/signature.h"
#include "reduce/reduce.h"
#include "reduce/user_function.h"

/* How a buffer is divided among the ranks, in elements. Without the two arrays, blocks of `longest`
 * elements follow each other until `total` is reached. */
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

/* Adds the steps of one round to the plan, and returns whether another round follows. */
typedef bool planner(struct plan *plan, const struct call *call, size_t round);

struct call {
  struct signature signature;
  int rank, size;

  /* A buffer that is not divided counts as block 0. Neither pointer is NULL. */
  const void *input;
  void *output;
  struct blocks input_blocks, output_blocks;
  bool in_place; /* the two buffers overlap */
  /* With the program's function, the blocks and plans count its items as elements. */
  size_t element_size;
  size_t accumulator_size; /* of the type that partial results are kept in */
  union {
    char scalar[TYPE_MAX_SIZE];    /* the factor of SIGNATURE_PREMUL_SUM */
    struct user_function function; /* if the signature has a width */
  };

  /* These follow from the choice of an algorithm. */
  planner *planner;
  const char *algorithm_name;
  const struct topology *topology;
  size_t chunk;          /* the most elements of one block that a frame carries */
  bool has_equal_chunks; /* blocks are cut by equal_part */
  bool allows_zero_copy; /* no step overwrites data that a peer may still be reading in place */
  bool quantizes;        /* frames between hosts are rounded to 8 bits */
  bool is_nontemporal;   /* the output is written with non-temporal stores */

  /* A long call is cut into stripes, which run apart from each other. A plan covers one of them:
   * so many elements of every block, from the same element on. */
  int stripes, stripe;
  size_t stripe_start, stripe_length;
};

/* How many ranks' inputs make up this rank's result. */
static inline int call_terms(const struct call *call) {
  if (call->signature.collective == COLLECTIVE_SCAN)
    return call->rank + 1;
  return call->signature.collective == COLLECTIVE_EXSCAN ? call->rank : call->size;
}

/* ---- Uneven blocks ---- */

static inline bool call_is_uneven(const struct call *call) {
  return call->input_blocks.counts || call->output_blocks.counts;
}

/* From the start of a buffer to the end of its furthest block. */
static inline size_t call_extent_bytes(const struct call *call, const struct blocks *blocks) {
  size_t end = blocks->counts ? 0 : blocks->total;
  for (int rank = 0; blocks->counts && rank < call->size; rank++)
    end = size_max(end, block_offset(blocks, rank) + block_count(blocks, rank));
  return end * call->element_size;
}

static inline size_t call_arrays_bytes(const struct call *call) {
  return call_is_uneven(call) ? 4 * (size_t)call->size * sizeof(size_t) : 0;
}

/* Makes the call use copies of its counts and offsets, in call_arrays_bytes of storage. */
static inline void call_move_arrays(struct call *call, size_t *storage) {
  size_t length = (size_t)call->size;
  struct blocks *sides[] = {&call->input_blocks, &call->output_blocks};
  for (size_t i = 0; i < ARRAY_LENGTH(sides); i++) {
    if (!sides[i]->counts)
      continue;
    size_t *copies = storage + 2 * i * length;
    sides[i]->counts = memcpy(copies, sides[i]->counts, length * sizeof *copies);
    sides[i]->offsets = memcpy(copies + length, sides[i]->offsets, length * sizeof *copies);
  }
}

/* The pairwise count of a peer, in the direction that `blocks` belong to. A gather or scatter has
 * one direction, which only the root has an array for. */
static inline size_t call_count_with(const struct call *call, const struct blocks *blocks,
                                     int peer) {
  if (!blocks->counts)
    blocks = call->input_blocks.counts ? &call->input_blocks : &call->output_blocks;
  return blocks->counts ? blocks->counts[peer]
                        : call->input_blocks.total + call->output_blocks.total;
}

/* ---- Stripes ---- */

/* Call it again whenever the blocks change. Stripes share no cache line of an aligned block. */
static inline void call_select_stripe(struct call *call, int stripe) {
  size_t longest = size_max(call->input_blocks.longest, call->output_blocks.longest);
  size_t each = call->stripes == 1 ? longest
                                   : round_up(divide_up(longest, (size_t)call->stripes),
                                              divide_up(SHARING_DISTANCE, call->element_size));
  call->stripe = stripe;
  call->stripe_start = size_min((size_t)stripe * each, longest);
  call->stripe_length = size_min(each, longest - call->stripe_start);
}

#endif
