/* Partial results flow from rank 0 to the last rank, and each rank keeps its own. It takes n - 1
 * hops, but it is pipelined and a rank reads only one buffer, which suits large messages. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span input = input_chunk(call, 0, round);
  struct span partial = plan_scratch(plan, SCRATCH_RESULT, input, true);
  if (call->rank < scanned_ranks(call)) {
    struct span own = plan_accumulator_operand(plan, input);
    if (call->rank == 0)
      partial = own;
    else
      plan_reduce(plan, both(call->rank - 1, call->rank), own, partial);
    if (call->rank + 1 < scanned_ranks(call))
      plan_send(plan, only(call->rank + 1), partial);
  }
  finish_scan(plan, call, partial, output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  /* The pipeline is full only once the first chunk has passed through every rank. */
  double links = topology->size - 1;
  double chunk_bytes = (double)cost_chunk_bytes(topology);
  double moved = 3 + (links - 1) * (bytes > chunk_bytes ? chunk_bytes / bytes : 1);
  return (struct cost_terms){.hops = links,
                             .transfers = moved,
                             .block_bytes = bytes,
                             .blocks_moved = moved,
                             .busy_ranks = topology->networked ? topology->subgroups : links};
}

const struct algorithm scan_chain = {.name = "chain",
                                     .plan = plan_round,
                                     .cost = cost,
                                     .chunks_in_flight = 2,
                                     .sends_partials = true,
                                     .overwrites_sent_input = true};
