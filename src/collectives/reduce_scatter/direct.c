/* Every rank sends each peer that peer's block, and reduces its own block from all inputs in one
 * pass. It takes one hop. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  /* Send ahead, so that a peer that is a little late does not stall this rank. */
  size_t ahead = rounds_ahead_to_all(call, 1);
  FOR_EACH_CHUNK_AHEAD(index, call, round, ahead) {
    send_blocks(plan, call, index);
  }
  plan_reduce(plan, everyone(call), plan_operand(plan, input_chunk(call, call->rank, round)),
              output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

const struct algorithm reduce_scatter_direct = {.name = "direct",
                                                .plan = plan_round,
                                                .cost = all_to_all_cost,
                                                .chunks_in_flight_per_peer = 2,
                                                .never_forwards = true,
                                                .may_quantize = true};
