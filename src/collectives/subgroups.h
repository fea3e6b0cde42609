/* Sequences of steps, and their costs, for the hierarchical algorithms. One rank of each subgroup,
 * its leader, communicates with the other subgroups. Within the subgroup it is the root of a tree,
 * in which one rank leads each group of the hierarchy. These functions have no state and need no
 * lock. */
#ifndef ECCL_COLLECTIVES_SUBGROUPS_H
#define ECCL_COLLECTIVES_SUBGROUPS_H

#include "collectives/patterns.h"

/* The root leads its own subgroup. */
static inline int leader_of(const struct call *call, int subgroup, int root) {
  return call->topology->subgroup_of[root] == subgroup ? root : subgroup_member(call, subgroup, 0);
}

/* The position of this rank's subgroup, counted from the root's. */
static inline int subgroup_position(const struct call *call, int root) {
  return subgroup_after(call, own_subgroup(call), -call->topology->subgroup_of[root]);
}

/* The leader of the subgroup `distance` places after this rank's. */
static inline int leader_after(const struct call *call, int distance, int root) {
  return leader_of(call, subgroup_after(call, own_subgroup(call), distance), root);
}

/* This rank's group at one level of the tree. */
struct tier {
  int leader;
  struct ranks children; /* the leaders of its groups at the next level, its own leader included */
};

/* Fills in the tiers from the subgroup downwards, and returns their number. */
int subgroup_tiers(const struct call *call, int leader, struct tier tiers[MAX_LEVELS]);

/* All members call it. It reduces their `input` to a partial result in the accumulator's type,
 * which only the leader gets. */
struct span subgroup_reduce(struct plan *plan, const struct call *call, int leader,
                            struct span input);
/* Every member gets what `source` has in the span. */
void subgroup_broadcast(struct plan *plan, const struct call *call, int source, struct span span);

/* The largest power of two that does not exceed the number of subgroups. */
static inline int power_of_two_subgroups(const struct topology *topology) {
  return 1 << log2_down(topology->subgroups);
}

/* An all-reduce among a rail's leaders in the first power_of_two_subgroups() subgroups. */
typedef void power_of_two_exchange(struct plan *plan, const struct call *call, int rail,
                                   struct span partial, struct span result);
/* Extends `exchange` to any number of subgroups. Each extra subgroup first sends its partial result
 * to a subgroup that takes part, and afterwards receives the result from it. */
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

/* How many chunks the busiest rank reads when so many leaders each have a chunk reduced. */
double subgroup_reads(const struct topology *topology, double leaders);
/* Costs within a subgroup: the leader receives from all members, sends to all, or does both. */
cost_function subgroup_gather_cost, subgroup_broadcast_cost, subgroup_round_trip_cost;
/* Costs between the leaders. */
cost_function subgroups_all_reduce_cost, subgroups_tree_cost, subgroups_chain_cost;

#endif
