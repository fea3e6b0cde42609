/* The buffer descends a binomial tree. log n hops: for small messages over a network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int place = place_from_root(call);
  int reach = tree_reach(call, place);
  struct span chunk = output_chunk(call, 0, round);
  if (place == 0)
    plan_copy(plan, input_chunk(call, 0, round), chunk);
  else
    plan_receive(plan, rank_after(call, call->rank, -reach), chunk);
  for (int distance = reach / 2; distance > 0; distance /= 2)
    if (place + distance < call->size)
      plan_send(plan, only(rank_after(call, call->rank, distance)), chunk);
  return has_chunk_after(call, round);
}

static struct load load(const struct layout *layout, double bytes) {
  double levels = log2_up(layout->size);
  return (struct load){.hops = levels,
                       .transfers = levels,
                       .block_bytes = bytes,
                       .blocks_moved = levels,
                       .busy_ranks = 2 * (layout->size - 1) / levels};
}

const struct algorithm broadcast_tree = {
    .name = "tree", .plan = plan_round, .load = load, .chunks_in_flight = 2};
