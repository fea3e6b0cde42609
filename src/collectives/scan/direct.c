/* Every rank sends its input to all higher ranks, and reduces those of the lower ranks itself. It
 * takes one hop, but the last rank reads n - 1 whole buffers, so it suits few ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span own = plan_operand(plan, input_chunk(call, 0, round));
  plan_send(plan, ranks_from(call->rank, call->size - call->rank), own);
  if (call_terms(call) > 0)
    plan_reduce(plan, ranks_from(0, call_terms(call)), own, output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = one_to_all_cost(topology, bytes);
  terms.busy_ranks = topology->size / 2.0 + 1;
  return terms;
}

const struct algorithm scan_direct = {.name = "direct",
                                      .plan = plan_round,
                                      .cost = cost,
                                      .chunks_in_flight = 2,
                                      .connects_all_ranks = true,
                                      .never_forwards = true,
                                      .overwrites_sent_input = true};
