/* Every rank sends its block to all. One hop, and in shared memory one write. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  if (round == 0)
    plan_send(plan, everyone(call), input_chunk(call, 0, 0));
  plan_copy(plan, input_chunk(call, 0, round), output_chunk(call, call->rank, round));
  bool is_in_lockstep = topology_is_pair_in_lockstep(call->topology);
  if (is_in_lockstep)
    receive_blocks(plan, call, round);
  plan_send(plan, everyone(call), input_chunk(call, 0, round + 1));
  if (!is_in_lockstep)
    receive_blocks(plan, call, round);
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 1,
                             .transfers = 2 * peers,
                             .block_bytes = bytes,
                             .blocks_moved = cost_fan_out(topology, peers) + peers,
                             .busy_ranks = topology->size,
                             .peers_at_once = peers};
}

const struct algorithm all_gather_direct = {.name = "direct",
                                            .plan = plan_round,
                                            .cost = cost,
                                            .chunks_in_flight = 2,
                                            .never_forwards = true};
