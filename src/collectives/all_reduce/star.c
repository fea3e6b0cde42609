/* Rank 0 reduces all inputs and sends the result back. It takes two hops and the least total work,
 * which suits small messages when ranks outnumber cores. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span own = plan_operand(plan, input_chunk(call, 0, round));
  struct span result = output_chunk(call, 0, round);
  if (call->rank == 0) {
    plan_reduce(plan, everyone(call), own, result);
    plan_send(plan, everyone(call), result);
  } else {
    plan_send(plan, only(0), own);
    plan_receive(plan, 0, result);
  }
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  /* The other ranks wait while rank 0 works, and then rank 0 waits for them. */
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 2,
                             .transfers = 2 * peers + 2,
                             .block_bytes = bytes,
                             .blocks_moved = cost_fan_out(topology, peers) + peers + 2,
                             .busy_ranks = 3};
}

const struct algorithm all_reduce_star = {.name = "star",
                                          .plan = plan_round,
                                          .cost = cost,
                                          .chunks_in_flight = 1,
                                          .connects_all_ranks = true};
