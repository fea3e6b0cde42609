/* Blocks go round the ring of subgroups twice: a reduce-scatter, then an all-gather. It takes 2(h -
 * 1) hops, but sends the fewest bytes over the network, which suits large messages on several hosts
 * or many ranks. */
#include "collectives/ring.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  const struct topology *topology = call->topology;
  /* A further slice is worth its extra frames only if they are at least a quarter full. */
  size_t worthwhile = 1 + 4 * call->input_blocks.total / call->chunk / (size_t)topology->subgroups;
  int slices = (int)size_min(worthwhile, rail_leaders_of(topology));
  struct call divided = divided_into(call, topology->subgroups * slices);
  return ring_plan_round(plan, &(struct ring){&divided, slices, .reduces = true, .gathers = true},
                         round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  return ring_cost(topology, bytes, 2);
}

static struct cost_terms local_cost(const struct topology *topology, double bytes) {
  return ring_local_cost(topology, bytes, 2);
}

const struct algorithm all_reduce_ring = {.name = "ring",
                                          .plan = plan_round,
                                          .cost = cost,
                                          .local_cost = local_cost,
                                          .chunks_in_flight_per_rail = 3,
                                          .sends_partials = true,
                                          .reorders = true,
                                          .may_quantize = true};
