/* Partial results go round the ring of subgroups. It takes h - 1 hops, but sends the fewest bytes
 * over the network, which suits large messages on several hosts or many ranks. */
#include "collectives/ring.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  return ring_plan_round(
      plan, &(struct ring){call, call->topology->largest_subgroup, .reduces = true}, round);
}

const struct algorithm reduce_scatter_ring = {.name = "ring",
                                              .plan = plan_round,
                                              .cost = ring_blocks_cost,
                                              .local_cost = ring_blocks_local_cost,
                                              .chunks_in_flight_per_rail = 3,
                                              .sends_partials = true,
                                              .reorders = true,
                                              .may_quantize = true};
