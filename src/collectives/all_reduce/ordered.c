/* Partial results flow from rank 0 to the last rank, which then spreads the result. n hops, but
 * pipelined, in rank order and with few peers: for deterministic calls on many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  size_t chunks = size_max(1, divide_up(call->input_blocks.total, call->chunk));
  if (round < chunks)
    fold_along_ranks(plan, call, input_chunk(call, 0, round), output_chunk(call, 0, round));
  else if (chunks == 1)
    subgroups_spread_tree(plan, call, call->size - 1, output_chunk(call, 0, 0));
  else
    subgroups_spread_chain(plan, call, call->size - 1, output_chunk(call, 0, round - chunks));
  return round + 1 < 2 * chunks;
}

static struct load load(const struct topology *topology, double bytes) {
  struct load load = subgroups_chain_load(topology, bytes);
  load.hops += topology->size;
  load.transfers *= 2;
  /* The two passes do not overlap, and the first may cross the network at every rank. */
  load.blocks_moved *= 3;
  load.busy_ranks = topology->size;
  return load;
}

const struct algorithm all_reduce_ordered = {.name = "ordered",
                                             .plan = plan_round,
                                             .load = load,
                                             .local_load = subgroup_share_load,
                                             .chunks_in_flight = 2,
                                             .sends_partials = true};
