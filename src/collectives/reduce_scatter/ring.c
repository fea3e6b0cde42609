/* Partial results go round a ring. n - 1 hops, but only two peers and chunks of full size: for
 * large messages over a network or on many ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  ring_reduce_blocks(plan, call, round, output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct load load(const struct layout *layout, double bytes) {
  double peers = layout->size - 1;
  return (struct load){.hops = peers,
                       .transfers = 2 * peers,
                       .block_bytes = bytes,
                       .blocks_moved = 2 * peers,
                       .busy_ranks = layout->size};
}

const struct algorithm reduce_scatter_ring = {.name = "ring",
                                              .plan = plan_round,
                                              .load = load,
                                              .chunks_in_flight = 2,
                                              .sends_partials = true};
