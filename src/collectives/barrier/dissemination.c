/* Each rank passes on, at distance 1, 2, 4, ..., that all it has heard of have arrived. log n hops:
 * for many ranks. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  for (int distance = 1; distance < call->size; distance *= 2) {
    plan_send(plan, only(rank_after(call, call->rank, distance)), input_chunk(call, 0, round));
    plan_receive(plan, rank_after(call, call->rank, -distance), output_chunk(call, 0, round));
  }
  return false;
}

static struct load load(const struct layout *layout, double bytes) {
  double levels = log2_up(layout->size);
  return (struct load){
      .hops = levels, .transfers = 2 * levels, .block_bytes = bytes, .busy_ranks = layout->size};
}

const struct algorithm barrier_dissemination = {
    .name = "dissemination", .plan = plan_round, .load = load, .chunks_in_flight = 1};
