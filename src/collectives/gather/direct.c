/* Every rank sends its block to the root. It takes one hop, and no byte is sent twice. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span own = input_chunk(call, 0, round);
  if (call->rank == call->signature.root) {
    plan_copy(plan, own, output_chunk(call, call->rank, round));
    receive_blocks(plan, call, round);
  } else {
    plan_send(plan, only(call->signature.root), own);
  }
  return has_chunk_after(call, round);
}

const struct algorithm gather_direct = {.name = "direct",
                                        .plan = plan_round,
                                        .cost = one_to_all_cost,
                                        .chunks_in_flight = 2,
                                        .never_forwards = true};
