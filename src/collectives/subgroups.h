/* Passages of the two-level algorithms. One rank of each island, its leader, deals with the others.
 */
#ifndef ECCL_COLLECTIVES_SUBGROUPS_H
#define ECCL_COLLECTIVES_SUBGROUPS_H

#include "collectives/patterns.h"

/* The root leads its own island. */
static inline int leader_of(const struct call *call, int subgroup, int root) {
  return call->topology->subgroup_of[root] == subgroup ? root : subgroup_member(call, subgroup, 0);
}

/* Islands counted from the root's. */
static inline int subgroup_position(const struct call *call, int root) {
  return subgroup_after(call, own_subgroup(call), -call->topology->subgroup_of[root]);
}

/* The leader of the island `distance` places after this rank's. */
static inline int leader_after(const struct call *call, int distance, int root) {
  return leader_of(call, subgroup_after(call, own_subgroup(call), distance), root);
}

/* One member reduces the island's `input` to a wide partial result; the others contribute to it. */
struct span subgroup_reduce(struct plan *plan, const struct call *call, struct span input);
void subgroup_contribute(struct plan *plan, int reducer, struct span input);
/* Every member gets what `source` has in the span. */
void subgroup_broadcast(struct plan *plan, const struct call *call, int source, struct span span);

/* The islands up to the last power of two. */
static inline int power_of_two_subgroups(const struct topology *topology) {
  return 1 << log2_down(topology->subgroups);
}

/* Turns the partial results of a track's carriers in the core into the result at each. */
typedef void power_of_two_exchange(struct plan *plan, const struct call *call, int rail,
                                   struct span partial, struct span result);
/* Likewise for all islands: one outside the core hands its part to a partner first and gets the
 * result last. */
void subgroups_exchange(struct plan *plan, const struct call *call, int rail,
                        power_of_two_exchange *exchange, struct span partial, struct span result);

/* The leaders reduce by recursive doubling, and all ranks get the result. */
void subgroups_all_reduce(struct plan *plan, const struct call *call, struct span input,
                          struct span result);
/* All ranks get what `root` has in the span: down a binomial tree of leaders, or along a chain. */
void subgroups_broadcast_tree(struct plan *plan, const struct call *call, int root,
                              struct span span);
void subgroups_broadcast_chain(struct plan *plan, const struct call *call, int root,
                               struct span span);

/* Within an island: the leader takes from all, gives to all, or both. */
cost_function subgroup_gather_cost, subgroup_broadcast_cost, subgroup_round_trip_cost;
/* Between the leaders. */
cost_function subgroups_all_reduce_cost, subgroups_tree_cost, subgroups_chain_cost;

#endif
