/* Sequences of steps, and their costs, that several algorithms have in common. `index` selects the
 * same chunk of every block. These functions have no state and need no lock. */
#ifndef ECCL_COLLECTIVES_PATTERNS_H
#define ECCL_COLLECTIVES_PATTERNS_H

#include "collectives/algorithm.h"

/* Returns a copy of the call in which the undivided buffers are cut into this many blocks. */
struct call divided_into(const struct call *call, int blocks);

/* Sends each peer its block of the input. */
void send_blocks(struct plan *plan, const struct call *call, size_t index);
/* Receives each peer's block of the output from it. */
void receive_blocks(struct plan *plan, const struct call *call, size_t index);

/* The costs of moving one block between the root and each peer, and one block each way between
 * every two ranks. */
cost_function one_to_all_cost, all_to_all_cost;

/* Reduces `input` with the partial result of the lower ranks, and passes that on to the next rank.
 * Only the last rank writes `result`. */
void reduce_in_rank_order(struct plan *plan, const struct call *call, struct span input,
                          struct span result);

/* The ranks below this one have an input that is part of some rank's result. */
static inline int scanned_ranks(const struct call *call) {
  return call->size - (call->signature.collective == COLLECTIVE_EXSCAN);
}

/* `partial` holds the accumulators of the ranks up to this one. It becomes this rank's result, or
 * in an exclusive scan the next rank's. */
void finish_scan(struct plan *plan, const struct call *call, struct span partial,
                 struct span result);

/* In a binomial tree, positions are counted from the root. A position's parent is this far before
 * it. Its children come after it, at each smaller power of two that is within `size`. */
static inline int tree_parent_distance(int size, int position) {
  return position ? position & -position : 1 << log2_up(size);
}

static inline int tree_subtree_size(int size, int position) {
  int parent_distance = tree_parent_distance(size, position);
  return position + parent_distance < size ? parent_distance : size - position;
}

/* ---- Packs: one chunk of each of several equal blocks, side by side in a scratch area ---- */

/* The part of a pack that holds `chunks` chunks from number `first` on, each as long as `chunk`. */
static inline struct span pack_part(struct plan *plan, enum scratch_area area, struct span chunk,
                                    int first, int chunks) {
  return span_part(plan->call, plan_scratch(plan, area, chunk, false), (size_t)first * chunk.count,
                   (size_t)chunks * chunk.count);
}

/* The cost of sending a pack once in each of `hops` hops. */
struct cost_terms packed_cost(const struct topology *topology, double bytes, double hops,
                              double blocks_moved);
/* The cost of moving packs up or down a binomial tree. */
cost_function packed_tree_cost;

#endif
