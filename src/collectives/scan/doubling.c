/* Recursive doubling: each rank puts the partial result of the rank at distance 1, 2, 4, ... below
 * it in front of its own. The whole buffer makes log n hops, which suits small messages on many
 * ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span input = input_chunk(call, 0, round);
  struct span sum = plan_scratch(plan, SCRATCH_RESULT, input, true);
  int ranks = call->rank < scanned_ranks(call) ? scanned_ranks(call) : 0;
  struct span partial = ranks ? plan_accumulator_operand(plan, input) : sum;
  for (int distance = 1; distance < ranks; distance *= 2) {
    if (call->rank + distance < ranks)
      plan_send(plan, only(call->rank + distance), partial);
    if (call->rank >= distance) {
      plan_reduce(plan, both(call->rank - distance, call->rank), partial, sum);
      partial = sum;
    }
  }
  finish_scan(plan, call, partial, output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->size);
  return (struct cost_terms){.hops = levels,
                             .transfers = 2 * levels,
                             .block_bytes = bytes,
                             .blocks_moved = 2 * levels + 1,
                             .busy_ranks = topology->size};
}

const struct algorithm scan_doubling = {.name = "doubling",
                                        .plan = plan_round,
                                        .cost = cost,
                                        .chunks_in_flight = 2,
                                        .sends_partials = true,
                                        .reorders = true,
                                        .only_regroups = true,
                                        .overwrites_sent_input = true};
