/* Packs of blocks descend a binomial tree. log n hops: for small blocks over a network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int place = rank_after(call, call->rank, -call->signature.root);
  int reach = tree_reach(call->size, place);
  struct span own = output_chunk(call, 0, round);
  for (int n = 0; place == 0 && n < call->size; n++)
    plan_copy(plan, input_chunk(call, rank_after(call, call->rank, n), round),
              pack_part(plan, SCRATCH_PACK, own, n, 1));
  if (place > 0)
    plan_receive(plan, rank_after(call, call->rank, -reach),
                 pack_part(plan, SCRATCH_PACK, own, 0, tree_weight(call->size, place)));
  for (int distance = reach / 2; distance > 0; distance /= 2)
    if (place + distance < call->size)
      plan_send(
          plan, only(rank_after(call, call->rank, distance)),
          pack_part(plan, SCRATCH_PACK, own, distance, tree_weight(call->size, place + distance)));
  plan_copy(plan, pack_part(plan, SCRATCH_PACK, own, 0, 1), own);
  return has_chunk_after(call, round);
}

const struct algorithm scatter_tree = {.name = "tree",
                                       .plan = plan_round,
                                       .load = packed_tree_load,
                                       .chunks_in_flight = 2,
                                       .packs = true};
