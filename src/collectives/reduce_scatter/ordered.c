/* Partial results flow from rank 0 to the last rank, which sends each finished block to its owner.
 * It takes n hops, but it is pipelined, reduces in rank order and has chunks of full size, which
 * suits deterministic calls on many ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int last = call->size - 1;
  int owner = (int)(round % (size_t)call->size);
  size_t index = round / (size_t)call->size;
  struct span input = input_chunk(call, owner, index);
  struct span result =
      owner == last ? output_chunk(call, 0, index) : plan_scratch(plan, SCRATCH_PACK, input, false);
  reduce_in_rank_order(plan, call, input, result);
  if (call->rank == last)
    plan_send(plan, only(owner), result);
  /* By the time that a rank has passed on every block, its own block has reached the last rank. */
  else if (owner == last)
    plan_receive(plan, last, output_chunk(call, 0, index));
  return owner < last || has_chunk_after(call, index);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  /* Every rank may have to use the network, and the pipeline is full only once a chunk has passed
   * through all ranks. */
  double chunk_bytes = (double)cost_chunk_bytes(topology);
  double moved = 2 * topology->size * (1 + (bytes > chunk_bytes ? chunk_bytes / bytes : 1));
  return (struct cost_terms){.hops = topology->size,
                             .transfers = moved,
                             .block_bytes = bytes,
                             .blocks_moved = moved,
                             .busy_ranks = topology->size};
}

const struct algorithm reduce_scatter_ordered = {.name = "ordered",
                                                 .plan = plan_round,
                                                 .cost = cost,
                                                 .chunks_in_flight = 4,
                                                 .sends_partials = true};
