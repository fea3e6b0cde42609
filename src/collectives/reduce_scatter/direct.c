/* Every rank sends each peer that peer's block, and reduces its own block from all inputs in one
 * pass. It takes one hop. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  if (round == 0)
    send_blocks(plan, call, 0);
  /* Send one chunk ahead, so that a peer that is a little late does not stall this rank. */
  bool more = has_chunk_after(call, round);
  if (more)
    send_blocks(plan, call, round + 1);
  plan_reduce(plan, everyone(call), plan_operand(plan, input_chunk(call, call->rank, round)),
              output_chunk(call, 0, round));
  return more;
}

const struct algorithm reduce_scatter_direct = {.name = "direct",
                                                .plan = plan_round,
                                                .cost = all_to_all_cost,
                                                .chunks_in_flight_per_peer = 2,
                                                .never_forwards = true};
