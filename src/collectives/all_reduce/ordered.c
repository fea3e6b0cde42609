/* Partial results flow from rank 0 to the last rank, which then broadcasts the result. It takes n
 * hops, but it is pipelined, reduces in rank order and needs few peers, which suits deterministic
 * calls on many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  size_t chunks = size_max(1, divide_up(call->stripe_length, call->chunk));
  if (round < chunks)
    reduce_in_rank_order(plan, call, input_chunk(call, 0, round), output_chunk(call, 0, round));
  else if (chunks == 1)
    subgroups_broadcast_tree(plan, call, call->size - 1, output_chunk(call, 0, 0));
  else
    subgroups_broadcast_chain(plan, call, call->size - 1, output_chunk(call, 0, round - chunks));
  return round + 1 < 2 * chunks;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = subgroups_chain_cost(topology, bytes);
  terms.hops += topology->size;
  terms.transfers *= 2;
  /* The reduction and the broadcast do not overlap, and the reduction may cross the network at
   * every rank. */
  terms.blocks_moved *= 3;
  terms.busy_ranks = topology->size;
  return terms;
}

const struct algorithm all_reduce_ordered = {.name = "ordered",
                                             .plan = plan_round,
                                             .cost = cost,
                                             .local_cost = subgroup_broadcast_cost,
                                             .chunks_in_flight = 2,
                                             .sends_partials = true};
