/* Packs of blocks go up a binomial tree. It takes log n hops, which suits small blocks over a
 * network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int position = rank_after(call, call->rank, -call->signature.root);
  int parent_distance = tree_parent_distance(call->size, position);
  struct span own = input_chunk(call, 0, round);
  plan_copy(plan, own, pack_part(plan, SCRATCH_PACK, own, 0, 1));
  for (int distance = 1; distance < parent_distance && position + distance < call->size;
       distance *= 2)
    plan_receive(plan, rank_after(call, call->rank, distance),
                 pack_part(plan, SCRATCH_PACK, own, distance,
                           tree_subtree_size(call->size, position + distance)));
  if (position > 0)
    plan_send(plan, only(rank_after(call, call->rank, -parent_distance)),
              pack_part(plan, SCRATCH_PACK, own, 0, tree_subtree_size(call->size, position)));
  for (int n = 0; position == 0 && n < call->size; n++)
    plan_copy(plan, pack_part(plan, SCRATCH_PACK, own, n, 1),
              output_chunk(call, rank_after(call, call->rank, n), round));
  return has_chunk_after(call, round);
}

const struct algorithm gather_tree = {.name = "tree",
                                      .plan = plan_round,
                                      .cost = packed_tree_cost,
                                      .chunks_in_flight = 2,
                                      .packs = true};
