/* The ranks all-reduce a pack of every block by recursive doubling, and each keeps its own part.
 * The whole buffer makes log h hops, which suits small blocks on many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span pack = plan_scratch(plan, SCRATCH_PACK, (struct span){0}, false);
  struct span own = pack;
  for (int rank = 0; rank < call->size; rank++) {
    struct span chunk = input_chunk(call, rank, round);
    struct span part = span_part(call, pack, pack.count, chunk.count);
    plan_copy(plan, chunk, part);
    pack.count += chunk.count;
    if (rank == call->rank)
      own = part;
  }
  subgroups_all_reduce(plan, call, pack, pack);
  plan_copy(plan, own, output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  struct cost_terms whole = subgroups_all_reduce_cost(topology, bytes);
  return packed_cost(topology, bytes, whole.hops, whole.blocks_moved * topology->size);
}

static struct cost_terms local_cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = subgroup_round_trip_cost(topology, bytes);
  terms.blocks_moved *= topology->size;
  return terms;
}

const struct algorithm reduce_scatter_doubling = {.name = "doubling",
                                                  .plan = plan_round,
                                                  .cost = cost,
                                                  .local_cost = local_cost,
                                                  .chunks_in_flight = 2,
                                                  .packs = true,
                                                  .sends_partials = true,
                                                  .reorders = true};
