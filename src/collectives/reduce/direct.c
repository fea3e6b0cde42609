/* The root reduces all inputs. It takes one hop, and the root does all the work, which suits small
 * messages. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span own = plan_operand(plan, input_chunk(call, 0, round));
  if (call->rank == call->signature.root)
    plan_reduce(plan, everyone(call), own, output_chunk(call, 0, round));
  else
    plan_send(plan, only(call->signature.root), own);
  return has_chunk_after(call, round);
}

const struct algorithm reduce_direct = {.name = "direct",
                                        .plan = plan_round,
                                        .cost = one_to_all_cost,
                                        .chunks_in_flight = 2,
                                        .never_forwards = true,
                                        .may_quantize = true};
