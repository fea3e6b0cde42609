/* Every rank tells all others that it has arrived. It takes one hop, and suits few ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  plan_send(plan, everyone(call), input_chunk(call, 0, round));
  receive_blocks(plan, call, round);
  return false;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  return (struct cost_terms){.hops = 1,
                             .transfers = 2 * (topology->size - 1),
                             .block_bytes = bytes,
                             .busy_ranks = topology->size};
}

const struct algorithm barrier_direct = {.name = "direct",
                                         .plan = plan_round,
                                         .cost = cost,
                                         .chunks_in_flight = 1,
                                         .connects_all_ranks = true};
