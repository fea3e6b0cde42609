/* Packs of blocks climb a binomial tree. log n hops: for small blocks over a network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int place = rank_after(call, call->rank, -call->signature.root);
  int reach = tree_reach(call->size, place);
  struct span own = input_chunk(call, 0, round);
  plan_copy(plan, own, pack_part(plan, SCRATCH_PACK, own, 0, 1));
  for (int distance = 1; distance < reach && place + distance < call->size; distance *= 2)
    plan_receive(
        plan, rank_after(call, call->rank, distance),
        pack_part(plan, SCRATCH_PACK, own, distance, tree_weight(call->size, place + distance)));
  if (place > 0)
    plan_send(plan, only(rank_after(call, call->rank, -reach)),
              pack_part(plan, SCRATCH_PACK, own, 0, tree_weight(call->size, place)));
  for (int n = 0; place == 0 && n < call->size; n++)
    plan_copy(plan, pack_part(plan, SCRATCH_PACK, own, n, 1),
              output_chunk(call, rank_after(call, call->rank, n), round));
  return has_chunk_after(call, round);
}

const struct algorithm gather_tree = {.name = "tree",
                                      .plan = plan_round,
                                      .load = packed_tree_load,
                                      .chunks_in_flight = 2,
                                      .packs = true};
