/* Chunks flow down a chain of all ranks. n - 1 hops, but each rank sends the buffer once: for large
 * messages over a network. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int place = place_from_root(call);
  struct span chunk = output_chunk(call, 0, round);
  if (place == 0)
    plan_copy(plan, input_chunk(call, 0, round), chunk);
  else
    plan_receive(plan, rank_after(call, call->rank, -1), chunk);
  if (place < call->size - 1)
    plan_send(plan, only(rank_after(call, call->rank, 1)), chunk);
  return has_chunk_after(call, round);
}

static struct load load(const struct layout *layout, double bytes) {
  /* The first chunk must pass every rank before the last rank can begin. */
  double peers = layout->size - 1;
  double chunk_bytes = (double)cost_chunk_bytes(layout);
  double moved = 2 + (peers - 1) * (bytes > chunk_bytes ? chunk_bytes / bytes : 1);
  return (struct load){.hops = peers,
                       .transfers = moved,
                       .block_bytes = bytes,
                       .blocks_moved = moved,
                       .busy_ranks = peers};
}

const struct algorithm broadcast_chain = {
    .name = "chain", .plan = plan_round, .load = load, .chunks_in_flight = 2};
