/* Every rank tells all that it has arrived. One hop: for few ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  plan_send(plan, everyone(call), input_chunk(call, 0, round));
  receive_blocks(plan, call, round);
  return false;
}

static struct load load(const struct topology *topology, double bytes) {
  return (struct load){.hops = 1,
                       .transfers = 2 * (topology->size - 1),
                       .block_bytes = bytes,
                       .busy_ranks = topology->size};
}

const struct algorithm barrier_direct = {.name = "direct",
                                         .plan = plan_round,
                                         .load = load,
                                         .chunks_in_flight = 1,
                                         .only_for_few = true};
