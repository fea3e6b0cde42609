/* In turn t, every two ranks whose numbers add up to t (modulo n) exchange blocks. It takes n hops,
 * but has one peer at a time and chunks of full size, which suits large messages over a network or
 * on many ranks. It works in place. */
#include "collectives/patterns.h"

/* Turns are numbered through all rounds. */
static int peer_in(const struct call *call, size_t turn) {
  return rank_after(call, (int)(turn % (size_t)call->size), -call->rank);
}

static bool is_across_network(const struct call *call, int peer) {
  return call->topology->networked && call->topology->subgroup_of[peer] != own_subgroup(call);
}

static void receive_in(struct plan *plan, const struct call *call, size_t turn) {
  int peer = peer_in(call, turn);
  plan_receive(plan, peer, output_chunk(call, peer, turn / (size_t)call->size));
}

/* A chunk from across the network is received some turns later, to keep the link busy. */
static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  size_t lag = rounds_ahead(call, 1) - 1;
  size_t end = (round + 1) * (size_t)call->size;
  for (size_t turn = end - (size_t)call->size; turn < end; turn++) {
    int peer = peer_in(call, turn);
    if (peer == call->rank)
      plan_copy(plan, input_chunk(call, peer, round), output_chunk(call, peer, round));
    else
      plan_send(plan, only(peer), input_chunk(call, peer, round));
    if (peer != call->rank && !is_across_network(call, peer))
      receive_in(plan, call, turn);
    if (turn >= lag && is_across_network(call, peer_in(call, turn - lag)))
      receive_in(plan, call, turn - lag);
  }
  bool more = has_chunk_after(call, round);
  for (size_t turn = end - size_min(end, lag); !more && turn < end; turn++)
    if (is_across_network(call, peer_in(call, turn)))
      receive_in(plan, call, turn);
  return more;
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
