/* The root sends to all. One hop, and in shared memory one write: for one host at any size. */
#include "collectives/patterns.h"

static void copy_chunk(struct plan *plan, const struct call *call, size_t index) {
  plan_copy(plan, input_chunk(call, 0, index), output_chunk(call, 0, index));
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  bool more = has_chunk_after(call, round);
  if (call->rank != call->signature.root) {
    plan_receive(plan, call->signature.root, output_chunk(call, 0, round));
    return more;
  }
  plan_send(plan, everyone(call), input_chunk(call, 0, round));
  /* The root's own copy trails, so that it keeps no peer waiting. */
  if (round > 0)
    copy_chunk(plan, call, round - 1);
  if (!more)
    copy_chunk(plan, call, round);
  return more;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 1,
                             .transfers = peers,
                             .block_bytes = bytes,
                             .blocks_moved = cost_fan_out(topology, peers),
                             .is_one_way = true,
                             .busy_ranks = topology->link.multicasts ? topology->size : 2};
}

const struct algorithm broadcast_direct = {.name = "direct",
                                           .plan = plan_round,
                                           .cost = cost,
                                           .chunks_in_flight = 2,
                                           .never_forwards = true};
