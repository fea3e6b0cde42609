/* Each rank reduces one block of the buffer from all inputs, and sends the result to all others. It
 * takes two hops, and a rank moves less than three buffers however many ranks there are, which
 * suits large messages. */
#include "collectives/patterns.h"

static void send_operands(struct plan *plan, const struct call *divided, size_t index) {
  for (int distance = 1; distance < divided->size; distance++) {
    int peer = rank_after(divided, divided->rank, distance);
    plan_send_for_reply(plan, peer, plan_operand(plan, input_chunk(divided, peer, index)),
                        output_chunk(divided, peer, index));
  }
}

/* A chunk's results are received `lag` rounds after this rank has reduced its own part of it. */
static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct call divided = divided_into(call, call->size);
  size_t lag = rounds_ahead_to_all(call, 2);
  bool is_in_lockstep = topology_is_two_ranks_in_lockstep(call->topology);
  if (round >= lag && is_in_lockstep)
    receive_blocks(plan, &divided, round - lag);
  FOR_EACH_CHUNK_AHEAD(index, &divided, round, lag - 1) {
    send_operands(plan, &divided, index);
  }
  /* Receiving after the sends gives the peers time to finish those results. */
  if (round >= lag && !is_in_lockstep)
    receive_blocks(plan, &divided, round - lag);
  struct span result = output_chunk(&divided, call->rank, round);
  plan_reduce(plan, everyone(call), plan_operand(plan, input_chunk(&divided, call->rank, round)),
              result);
  plan_reply(plan, everyone(call), result);
  bool more = has_chunk_after(&divided, round);
  for (size_t index = round + 1 - size_min(round + 1, lag); !more && index <= round; index++)
    receive_blocks(plan, &divided, index);
  return more;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  /* A reply to a single peer may be written in the same pass that reduces it. */
  double replies =
      peers == 1 && topology->link.combines_recv_send ? 0.25 : cost_fan_out(topology, peers);
  return (struct cost_terms){.hops = 2,
                             .transfers = 4 * peers,
                             .block_bytes = bytes / topology->size,
                             .blocks_moved = 3 * peers + replies,
                             .busy_ranks = topology->size,
                             .peers_at_once = peers};
}

const struct algorithm all_reduce_two_phase = {.name = "two_phase",
                                               .plan = plan_round,
                                               .cost = cost,
                                               .chunks_in_flight = 2,
                                               .chunks_in_flight_per_peer = 1,
                                               .connects_all_ranks = true,
                                               .never_forwards = true,
                                               .may_quantize = true};
