/* Every rank sends its input to all others, and reduces all inputs itself. It takes one hop, but
 * each rank reads n - 1 whole buffers, so it suits small messages on few ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  if (round == 0)
    plan_send(plan, everyone(call), plan_operand(plan, input_chunk(call, 0, 0)));
  /* Send one chunk ahead, so that a peer that is a little late does not stall this rank. */
  bool more = has_chunk_after(call, round);
  if (more)
    plan_send(plan, everyone(call), plan_operand(plan, input_chunk(call, 0, round + 1)));
  plan_reduce(plan, everyone(call), plan_operand(plan, input_chunk(call, 0, round)),
              output_chunk(call, 0, round));
  return more;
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
