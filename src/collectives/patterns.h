/* Passages that several algorithms have in common. `index` is that of a chunk in every block. */
#ifndef ECCL_COLLECTIVES_PATTERNS_H
#define ECCL_COLLECTIVES_PATTERNS_H

#include "collectives/algorithm.h"

/* The same call with its undivided buffers cut into one block for each rank. */
struct call divided_among_ranks(const struct call *call);

/* Sends each peer its block of the input. */
void send_blocks(struct plan *plan, const struct call *call, size_t index);
/* Receives each peer's block of the output from it. */
void receive_blocks(struct plan *plan, const struct call *call, size_t index);

/* Passes partial results round the ring, until this rank has the result for its own block. */
void ring_reduce_blocks(struct plan *plan, const struct call *call, size_t index,
                        struct span result);
/* Passes each rank's block of the output round the ring. */
void ring_spread_blocks(struct plan *plan, const struct call *call, size_t index);

/* In a binomial tree a rank's parent is this far before it, and its children are after it at each
 * smaller power of two that is not past the last rank. */
static inline int tree_reach(const struct call *call, int place) {
  return place ? place & -place : 1 << log2_up(call->size);
}

/* Ranks counted from the root. */
static inline int place_from_root(const struct call *call) {
  return rank_after(call, call->rank, -call->signature.root);
}

#endif
