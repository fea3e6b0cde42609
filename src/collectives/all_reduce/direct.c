/* Every rank sends its input to all others, and reduces all inputs itself. It takes one hop, but
 * each rank reads n - 1 whole buffers, so it suits small messages on few ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  /* Send ahead, so that a peer that is a little late does not stall this rank. */
  size_t ahead = rounds_ahead_to_all(call, 1);
  FOR_EACH_CHUNK_AHEAD(index, call, round, ahead) {
    plan_send(plan, everyone(call), plan_operand(plan, input_chunk(call, 0, index)));
  }
  plan_reduce(plan, everyone(call), plan_operand(plan, input_chunk(call, 0, round)),
              output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 1,
                             .transfers = 2 * peers,
                             .block_bytes = bytes,
                             .blocks_moved = cost_fan_out(topology, peers) + peers,
                             .busy_ranks = topology->size};
}

const struct algorithm all_reduce_direct = {.name = "direct",
                                            .plan = plan_round,
                                            .cost = cost,
                                            .chunks_in_flight = 2,
                                            .connects_all_ranks = true,
                                            .overwrites_sent_input = true};
