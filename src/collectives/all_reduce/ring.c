/* Blocks go round a ring twice, first to be reduced and then to be spread. 2(n - 1) hops, but only
 * two peers and the fewest bytes: for large messages over a network of many ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct call divided = divided_among_ranks(call);
  ring_reduce_blocks(plan, &divided, round, output_chunk(&divided, call->rank, round));
  ring_spread_blocks(plan, &divided, round);
  return has_chunk_after(&divided, round);
}

static struct load load(const struct layout *layout, double bytes) {
  double peers = layout->size - 1;
  return (struct load){.hops = 2 * peers,
                       .transfers = 4 * peers,
                       .block_bytes = bytes / layout->size,
                       .blocks_moved = 4 * peers,
                       .busy_ranks = layout->size};
}

const struct algorithm all_reduce_ring = {.name = "ring",
                                          .plan = plan_round,
                                          .load = load,
                                          .chunks_in_flight = 2,
                                          .sends_partials = true};
