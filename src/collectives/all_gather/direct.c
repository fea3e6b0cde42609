/* Every rank sends its block to all others. It takes one hop, and in shared memory each block is
 * written only once. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  size_t ahead = rounds_ahead_to_all(call, 1);
  if (round == 0) {
    FOR_EACH_CHUNK_AHEAD(index, call, round, ahead - 1) {
      plan_send(plan, everyone(call), input_chunk(call, 0, index));
    }
  }
  plan_copy(plan, input_chunk(call, 0, round), output_chunk(call, call->rank, round));
  bool is_in_lockstep = topology_is_two_ranks_in_lockstep(call->topology);
  if (is_in_lockstep)
    receive_blocks(plan, call, round);
  plan_send(plan, everyone(call), input_chunk(call, 0, round + ahead));
  if (!is_in_lockstep)
    receive_blocks(plan, call, round);
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  struct cost_terms terms = all_to_all_cost(topology, bytes);
  terms.blocks_moved = cost_fan_out(topology, peers) + peers;
  return terms;
}

const struct algorithm all_gather_direct = {.name = "direct",
                                            .plan = plan_round,
                                            .cost = cost,
                                            .chunks_in_flight = 2,
                                            .never_forwards = true};
