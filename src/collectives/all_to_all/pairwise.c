/* In turn t, every two ranks whose numbers add up to t (modulo n) exchange blocks. It takes n hops,
 * but has one peer at a time and chunks of full size, which suits large messages over a network or
 * on many ranks. It works in place. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  for (int turn = 0; turn < call->size; turn++) {
    int peer = rank_after(call, turn, -call->rank);
    struct span outgoing = input_chunk(call, peer, round);
    struct span incoming = output_chunk(call, peer, round);
    if (peer == call->rank) {
      plan_copy(plan, outgoing, incoming);
    } else {
      plan_send(plan, only(peer), outgoing);
      plan_receive(plan, peer, incoming);
    }
  }
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = all_to_all_cost(topology, bytes);
  terms.hops = topology->size;
  terms.peers_at_once = 1;
  return terms;
}

const struct algorithm all_to_all_pairwise = {.name = "pairwise",
                                              .plan = plan_round,
                                              .cost = cost,
                                              .chunks_in_flight = 2,
                                              .overwrites_sent_input = true,
                                              .never_forwards = true};
