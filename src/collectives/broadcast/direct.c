/* The root sends to all others. It takes one hop, and in shared memory the buffer is written only
 * once, so it suits a single host at any size. */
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
  /* The root makes its own copy one chunk late, so that no peer waits for it. */
  if (round > 0)
    copy_chunk(plan, call, round - 1);
  if (!more)
    copy_chunk(plan, call, round);
  return more;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = one_to_all_cost(topology, bytes);
  terms.blocks_moved = cost_fan_out(topology, topology->size - 1);
  if (topology->link.multicasts)
    terms.busy_ranks = topology->size;
  return terms;
}

const struct algorithm broadcast_direct = {.name = "direct",
                                           .plan = plan_round,
                                           .cost = cost,
                                           .chunks_in_flight = 2,
                                           .never_forwards = true};
