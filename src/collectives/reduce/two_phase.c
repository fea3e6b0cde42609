/* Each rank reduces one block of the buffer from all inputs, and sends the result to the root. It
 * takes two hops, and the ranks share the arithmetic, which suits large messages. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct call divided = divided_into(call, call->size);
  send_blocks(plan, &divided, round);
  struct span own = plan_operand(plan, input_chunk(&divided, call->rank, round));
  if (call->rank == call->signature.root) {
    plan_reduce(plan, everyone(call), own, output_chunk(&divided, call->rank, round));
    receive_blocks(plan, &divided, round);
  } else {
    struct span result = plan_scratch(plan, SCRATCH_RESULT, own, false);
    plan_reduce(plan, everyone(call), own, result);
    plan_send(plan, only(call->signature.root), result);
  }
  return has_chunk_after(&divided, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 2,
                             .transfers = 3 * peers,
                             .block_bytes = bytes / topology->size,
                             /* The root receives twice as much as it sends, and its link is the
                              * limit. */
                             .blocks_moved = (topology->link.is_shared_by_host ? 4 : 3) * peers,
                             .busy_ranks = topology->size};
}

const struct algorithm reduce_two_phase = {.name = "two_phase",
                                           .plan = plan_round,
                                           .cost = cost,
                                           .chunks_in_flight = 1,
                                           .chunks_in_flight_per_peer = 1,
                                           .never_forwards = true,
                                           .may_quantize = true};
