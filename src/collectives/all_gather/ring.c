/* Blocks go round the ring of islands. h - 1 hops, and each block enters each host once: for large
 * messages on several hosts. */
#include "collectives/ring.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  return ring_plan_round(plan, &(struct ring){call, call->layout->largest_island, .spreads = true},
                         round);
}

static struct load load(const struct layout *layout, double bytes) {
  return ring_load(layout, bytes * layout->size, 1);
}

static struct load local_load(const struct layout *layout, double bytes) {
  return ring_local_load(layout, bytes * layout->size, 1);
}

const struct algorithm all_gather_ring = {.name = "ring",
                                          .plan = plan_round,
                                          .load = load,
                                          .local_load = local_load,
                                          .chunks_in_flight_per_track = 3};
