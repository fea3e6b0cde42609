/* Partial results climb a binomial tree. log n hops of the whole buffer: for small messages on many
 * ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int place = place_from_root(call);
  int reach = tree_reach(call, place);
  struct span partial = plan_wide_operand(plan, input_chunk(call, 0, round));
  for (int distance = 1; distance < reach && place + distance < call->size; distance *= 2) {
    bool is_final = place == 0 && 2 * distance == reach;
    struct span sum = is_final ? output_chunk(call, 0, round) : plan_scratch(plan, partial, true);
    plan_reduce(plan, both(call->rank, rank_after(call, call->rank, distance)), partial, sum);
    partial = sum;
  }
  if (place > 0)
    plan_send(plan, only(rank_after(call, call->rank, -reach)), partial);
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

const struct algorithm reduce_tree = {.name = "tree",
                                      .plan = plan_round,
                                      .load = load,
                                      .chunks_in_flight = 2,
                                      .sends_partials = true};
