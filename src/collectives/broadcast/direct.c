/* The root sends to all. One hop, and in shared memory one write: for one host at any size. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  if (call->rank == call->signature.root) {
    plan_send(plan, everyone(call), input_chunk(call, 0, round));
    plan_copy(plan, input_chunk(call, 0, round), output_chunk(call, 0, round));
  } else {
    plan_receive(plan, call->signature.root, output_chunk(call, 0, round));
  }
  return has_chunk_after(call, round);
}

static struct load load(const struct layout *layout, double bytes) {
  double peers = layout->size - 1;
  return (struct load){.hops = 1,
                       .transfers = peers,
                       .block_bytes = bytes,
                       .blocks_moved = cost_fan_out(layout, peers),
                       .is_one_way = true,
                       .busy_ranks = layout->networked ? 2 : layout->size};
}

const struct algorithm broadcast_direct = {.name = "direct",
                                           .plan = plan_round,
                                           .load = load,
                                           .chunks_in_flight = 2,
                                           .never_forwards = true};
