/* Partial results flow down a chain of subgroups that ends at the root's, with one chunk on each
 * rail in every round. It takes h - 1 hops, but each host sends the buffer only once, which suits
 * large messages over a network. */
#include "collectives/rails.h"

static void lead(struct plan *plan, const struct call *call, int rail, size_t index) {
  int root = call->signature.root;
  int position = subgroup_position(call, root);
  int previous = subgroup_member(call, subgroup_after(call, own_subgroup(call), -1), rail);
  int next =
      position ? subgroup_member(call, subgroup_after(call, own_subgroup(call), 1), rail) : root;
  struct span own = subgroup_reduce(plan, call, input_chunk(call, 0, index));
  struct span sum = own;
  if (position != 1) {
    sum = call->rank == root
              ? output_chunk(call, 0, index)
              : plan_scratch(plan, position ? SCRATCH_RESULT : SCRATCH_PACK, own, position != 0);
    plan_reduce(plan, both(previous, call->rank), own, sum);
  }
  plan_send(plan, only(next), sum);
}

static void follow(struct plan *plan, const struct call *call, int rail, size_t index) {
  if (call->rank == call->signature.root)
    plan_receive(plan, rail_leader_of(call, rail), output_chunk(call, 0, index));
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  return rails_plan_round(plan, call, round, lead, follow);
}

const struct algorithm reduce_chain = {.name = "chain",
                                       .plan = plan_round,
                                       .cost = subgroups_chain_cost,
                                       .local_cost = rails_local_cost,
                                       .chunks_in_flight_per_rail = 2,
                                       .sends_partials = true,
                                       .reorders = true,
                                       .may_quantize = true};
