/* Partial results go up a binomial tree of subgroups. The whole buffer makes log h hops, which
 * suits small messages on many ranks. */
#include "collectives/subgroups.h"

static void lead(struct plan *plan, const struct call *call, size_t index, struct span partial) {
  int root = call->signature.root;
  int subgroups = call->topology->subgroups;
  int position = subgroup_position(call, root);
  int parent_distance = tree_parent_distance(subgroups, position);
  for (int distance = 1; distance < parent_distance && position + distance < subgroups;
       distance *= 2) {
    bool is_final = position == 0 && 2 * distance == parent_distance;
    struct span sum =
        is_final ? output_chunk(call, 0, index) : plan_scratch(plan, SCRATCH_RESULT, partial, true);
    plan_reduce(plan, both(call->rank, leader_after(call, distance, root)), partial, sum);
    partial = sum;
  }
  if (position > 0)
    plan_send(plan, only(leader_after(call, -parent_distance, root)), partial);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int leader = leader_after(call, 0, call->signature.root);
  struct span partial = subgroup_reduce(plan, call, leader, input_chunk(call, 0, round));
  if (call->rank == leader)
    lead(plan, call, round, partial);
  return has_chunk_after(call, round);
}

const struct algorithm reduce_tree = {.name = "tree",
                                      .plan = plan_round,
                                      .cost = subgroups_tree_cost,
                                      .local_cost = subgroup_gather_cost,
                                      .chunks_in_flight = 2,
                                      .sends_partials = true,
                                      .reorders = true,
                                      .may_quantize = true};
