/* Every rank sends each peer its block, then receives theirs. One hop. It works in place, because a
 * chunk has left before its replacement comes. */
#include "collectives/patterns.h"

/* Two ranks turn to each other at the same place in their rounds, so what each receives was sent
 * about a round ago. */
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
  if (round == 0)
    send_blocks(plan, call, 0);
  plan_copy(plan, input_chunk(call, call->rank, round), output_chunk(call, call->rank, round));
  bool more = has_chunk_after(call, round);
  if (more && topology_runs_in_lockstep(call->topology)) {
    exchange_blocks(plan, call, round);
    return true;
  }
  if (more)
    send_blocks(plan, call, round + 1);
  receive_blocks(plan, call, round);
  return more;
}

const struct algorithm all_to_all_direct = {.name = "direct",
                                            .plan = plan_round,
                                            .cost = all_to_all_cost,
                                            .chunks_in_flight_per_peer = 2,
                                            .overwrites_sent_input = true,
                                            .never_forwards = true};
