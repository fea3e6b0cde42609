/* Chunks flow down a chain of subgroups. It takes h - 1 hops, but each host sends the buffer only
 * once, which suits large messages over a network. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span chunk = output_chunk(call, 0, round);
  if (call->rank == call->signature.root)
    plan_copy(plan, input_chunk(call, 0, round), chunk);
  subgroups_broadcast_chain(plan, call, call->signature.root, chunk);
  return has_chunk_after(call, round);
}

const struct algorithm broadcast_chain = {.name = "chain",
                                          .plan = plan_round,
                                          .cost = subgroups_chain_cost,
                                          .local_cost = subgroup_broadcast_cost,
                                          .chunks_in_flight = 2};
