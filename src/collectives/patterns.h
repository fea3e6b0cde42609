/* Passages that several algorithms have in common. `index` is that of a chunk in every block. */
#ifndef ECCL_COLLECTIVES_PATTERNS_H
#define ECCL_COLLECTIVES_PATTERNS_H

#include "collectives/algorithm.h"

/* The same call with its undivided buffers cut into so many blocks. */
struct call divided_into(const struct call *call, int blocks);

/* Sends each peer its block of the input. */
void send_blocks(struct plan *plan, const struct call *call, size_t index);
/* Receives each peer's block of the output from it. */
void receive_blocks(struct plan *plan, const struct call *call, size_t index);

/* The loads of one block between the root and each peer, and of one each way between all ranks. */
cost_function one_to_all_cost, all_to_all_cost;

/* Folds `input` into the partial result of the ranks before this one, and passes that on. Only the
 * last rank writes `result`. */
void reduce_in_rank_order(struct plan *plan, const struct call *call, struct span input,
                          struct span result);

/* In a binomial tree of `size` places, a place's parent is this far before it, and its children are
 * after it at each smaller power of two that is not past the end. */
static inline int tree_parent_distance(int size, int position) {
  return position ? position & -position : 1 << log2_up(size);
}

static inline int tree_subtree_size(int size, int position) {
  int parent_distance = tree_parent_distance(size, position);
  return position + parent_distance < size ? parent_distance : size - position;
}

/* ---- Packs: one chunk of each of several equal blocks, side by side in a scratch area ---- */

static inline struct span pack_part(struct plan *plan, enum scratch_area area, struct span chunk,
                                    int first, int chunks) {
  return span_part(plan->call, plan_scratch(plan, area, chunk, false), (size_t)first * chunk.count,
                   (size_t)chunks * chunk.count);
}

/* The load of sending such a pack once in each of so many hops. */
struct cost_terms packed_cost(const struct topology *topology, double bytes, double hops,
                              double blocks_moved);
/* That of packs which climb or descend a binomial tree. */
cost_function packed_tree_cost;

#endif
