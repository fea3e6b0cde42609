/* Packs of blocks go down a binomial tree. It takes log n hops, which suits small blocks over a
 * network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int position = rank_after(call, call->rank, -call->signature.root);
  int parent_distance = tree_parent_distance(call->size, position);
  struct span own = output_chunk(call, 0, round);
  for (int n = 0; position == 0 && n < call->size; n++)
    plan_copy(plan, input_chunk(call, rank_after(call, call->rank, n), round),
              pack_part(plan, SCRATCH_PACK, own, n, 1));
  if (position > 0)
    plan_receive(plan, rank_after(call, call->rank, -parent_distance),
                 pack_part(plan, SCRATCH_PACK, own, 0, tree_subtree_size(call->size, position)));
  for (int distance = parent_distance / 2; distance > 0; distance /= 2)
    if (position + distance < call->size)
      plan_send(plan, only(rank_after(call, call->rank, distance)),
                pack_part(plan, SCRATCH_PACK, own, distance,
                          tree_subtree_size(call->size, position + distance)));
  plan_copy(plan, pack_part(plan, SCRATCH_PACK, own, 0, 1), own);
  return has_chunk_after(call, round);
}

const struct algorithm scatter_tree = {.name = "tree",
                                       .plan = plan_round,
                                       .cost = packed_tree_cost,
                                       .chunks_in_flight = 2,
                                       .packs = true};
