/* The root sends each rank its block. It takes one hop, and no byte is sent twice. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span own = output_chunk(call, 0, round);
  if (call->rank == call->signature.root) {
    send_blocks(plan, call, round);
    plan_copy(plan, input_chunk(call, call->rank, round), own);
  } else {
    plan_receive(plan, call->signature.root, own);
  }
  return has_chunk_after(call, round);
}

const struct algorithm scatter_direct = {.name = "direct",
                                         .plan = plan_round,
                                         .cost = one_to_all_cost,
                                         .chunks_in_flight = 2,
                                         .never_forwards = true};
