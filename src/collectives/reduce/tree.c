/* Partial results climb a binomial tree of islands. log h hops of the whole buffer: for small
 * messages on many ranks. */
#include "collectives/subgroups.h"

static void lead(struct plan *plan, const struct call *call, size_t index) {
  int root = call->signature.root;
  int subgroups = call->topology->subgroups;
  int place = subgroup_place(call, root);
  int reach = tree_reach(subgroups, place);
  struct span partial = subgroup_reduce(plan, call, input_chunk(call, 0, index));
  for (int distance = 1; distance < reach && place + distance < subgroups; distance *= 2) {
    bool is_final = place == 0 && 2 * distance == reach;
    struct span sum =
        is_final ? output_chunk(call, 0, index) : plan_scratch(plan, SCRATCH_RESULT, partial, true);
    plan_reduce(plan, both(call->rank, leader_after(call, distance, root)), partial, sum);
    partial = sum;
  }
  if (place > 0)
    plan_send(plan, only(leader_after(call, -reach, root)), partial);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int leader = leader_after(call, 0, call->signature.root);
  if (call->rank == leader)
    lead(plan, call, round);
  else
    subgroup_contribute(plan, leader, input_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

const struct algorithm reduce_tree = {.name = "tree",
                                      .plan = plan_round,
                                      .load = subgroups_tree_load,
                                      .local_load = subgroup_gather_load,
                                      .chunks_in_flight = 2,
                                      .sends_partials = true,
                                      .reorders = true};
