/* Every rank sends each peer that peer's block, and then receives the peers' blocks. It takes one
 * hop. It works in place, because a chunk is sent before its replacement is received. */
#include "collectives/patterns.h"

/* Every two ranks deal with each other in the same turn of their rounds, so the chunk that each
 * receives was sent about one round earlier. */
static void exchange_blocks(struct plan *plan, const struct call *call, size_t index) {
  for (int turn = 0; turn < call->size; turn++) {
    int peer = rank_after(call, turn, -call->rank);
    if (peer != call->rank) {
      plan_receive(plan, peer, output_chunk(call, peer, index));
      plan_send(plan, only(peer), input_chunk(call, peer, index + 1));
    }
  }
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  size_t ahead = rounds_ahead_to_all(call, 1);
  if (round == 0) {
    FOR_EACH_CHUNK_AHEAD(index, call, round, ahead - 1) {
      send_blocks(plan, call, index);
    }
  }
  plan_copy(plan, input_chunk(call, call->rank, round), output_chunk(call, call->rank, round));
  bool more = has_chunk_after(call, round);
  if (more && topology_runs_in_lockstep(call->topology)) {
    exchange_blocks(plan, call, round);
    return true;
  }
  if (more)
    send_blocks(plan, call, round + ahead);
  receive_blocks(plan, call, round);
  return more;
}

const struct algorithm all_to_all_direct = {.name = "direct",
                                            .plan = plan_round,
                                            .cost = all_to_all_cost,
                                            .chunks_in_flight_per_peer = 2,
                                            .overwrites_sent_input = true,
                                            .never_forwards = true};
