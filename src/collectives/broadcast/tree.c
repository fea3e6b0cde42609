/* The buffer goes down a binomial tree of subgroups. It takes log h hops, which suits small
 * messages over a network. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span chunk = output_chunk(call, 0, round);
  if (call->rank == call->signature.root)
    plan_copy(plan, input_chunk(call, 0, round), chunk);
  subgroups_broadcast_tree(plan, call, call->signature.root, chunk);
  return has_chunk_after(call, round);
}

const struct algorithm broadcast_tree = {.name = "tree",
                                         .plan = plan_round,
                                         .cost = subgroups_tree_cost,
                                         .local_cost = subgroup_broadcast_cost,
                                         .chunks_in_flight = 2};
