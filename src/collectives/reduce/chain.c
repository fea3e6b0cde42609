/* Partial results flow down a chain of subgroups that ends at the root's, with one chunk on each
 * rail in every round. It takes h - 1 hops, but each host sends the buffer only once, which suits
 * large messages over a network. */
#include "collectives/rails.h"

static void lead(struct plan *plan, const struct call *call, const struct rail *led,
                 struct span own, const void *first_index) {
  int rail = led->number;
  size_t index = *(const size_t *)first_index + (size_t)rail;
  int root = call->signature.root;
  int position = subgroup_position(call, root);
  int previous = subgroup_member(call, subgroup_after(call, own_subgroup(call), -1), rail);
  int next =
      position ? subgroup_member(call, subgroup_after(call, own_subgroup(call), 1), rail) : root;
  struct span sum = own;
  if (position != 1) {
    sum = call->rank == root
              ? output_chunk(call, 0, index)
              : plan_scratch(plan, position ? SCRATCH_RESULT : SCRATCH_PACK, own, position != 0);
    plan_reduce(plan, both(previous, call->rank), own, sum);
  }
  plan_send(plan, only(next), sum);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  bool more = rails_plan_round(plan, call, round, lead, false);
  int rails = call->rank == call->signature.root ? rails_of(call->topology) : 0;
  for (int rail = 0; rail < rails; rail++)
    if (rail_leader_of(call, rail) != call->rank)
      plan_receive(plan, rail_leader_of(call, rail),
                   output_chunk(call, 0, round * (size_t)rails + (size_t)rail));
  return more;
}

const struct algorithm reduce_chain = {.name = "chain",
                                       .plan = plan_round,
                                       .cost = subgroups_chain_cost,
                                       .local_cost = rails_local_cost,
                                       .chunks_in_flight_per_rail = 2,
                                       .sends_partials = true,
                                       .reorders = true,
                                       .may_quantize = true};
