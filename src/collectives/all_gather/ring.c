/* Blocks go round a ring. n - 1 hops, but only two peers: for large messages over a network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  plan_copy(plan, input_chunk(call, 0, round), output_chunk(call, call->rank, round));
  ring_spread_blocks(plan, call, round);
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

const struct algorithm all_gather_ring = {
    .name = "ring", .plan = plan_round, .load = load, .chunks_in_flight = 2};
