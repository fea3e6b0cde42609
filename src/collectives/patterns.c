#include "collectives/patterns.h"

struct call divided_into(const struct call *call, int blocks) {
  size_t total = call->input_blocks.total;
  /* Blocks are whole cache lines, so that every block is as well aligned as the buffer. */
  size_t each =
      round_up(divide_up(total, (size_t)blocks), divide_up(CACHE_LINE, call->element_size));
  struct call divided = *call;
  divided.input_blocks = divided.output_blocks = (struct blocks){.longest = each, .total = total};
  call_select_stripe(&divided, call->stripe);
  return divided;
}

/* Each rank starts with a different peer, so that the ranks do not all send to one peer at once. */
void send_blocks(struct plan *plan, const struct call *call, size_t index) {
  for (int distance = 1; distance < call->size; distance++) {
    int peer = rank_after(call, call->rank, distance);
    plan_send(plan, only(peer), plan_operand(plan, input_chunk(call, peer, index)));
  }
}

void receive_blocks(struct plan *plan, const struct call *call, size_t index) {
  for (int distance = 1; distance < call->size; distance++) {
    int peer = rank_after(call, call->rank, -distance);
    plan_receive(plan, peer, output_chunk(call, peer, index));
  }
}

void reduce_in_rank_order(struct plan *plan, const struct call *call, struct span input,
                          struct span result) {
  bool is_last = call->rank == call->size - 1;
  struct span own = plan_accumulator_operand(plan, input);
  struct span partial = own;
  if (call->rank > 0) {
    partial = is_last ? result : plan_scratch(plan, SCRATCH_RESULT, own, true);
    plan_reduce(plan, both(call->rank - 1, call->rank), own, partial);
  }
  if (!is_last)
    plan_send(plan, only(call->rank + 1), partial);
}

void finish_scan(struct plan *plan, const struct call *call, struct span partial,
                 struct span result) {
  if (call->signature.collective == COLLECTIVE_EXSCAN && call->rank + 1 < call->size)
    plan_send(plan, only(call->rank + 1), partial);
  if (call_terms(call) > 0)
    plan_reduce(plan, only(call_terms(call) - 1), partial, result);
}

struct cost_terms packed_cost(const struct topology *topology, double bytes, double hops,
                              double blocks_moved) {
  /* Packing and unpacking are counted as a move of every block. */
  return (struct cost_terms){.hops = hops,
                             .hops_for_each_chunk = true,
                             .transfers = 2 * hops,
                             .block_bytes = bytes,
                             .blocks_moved = blocks_moved + topology->size,
                             .busy_ranks = topology->subgroups};
}

struct cost_terms one_to_all_cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 1,
                             .transfers = peers,
                             .block_bytes = bytes,
                             .blocks_moved = peers,
                             .is_one_way = true,
                             .busy_ranks = 2};
}

struct cost_terms all_to_all_cost(const struct topology *topology, double bytes) {
  double peers = topology->size - 1;
  return (struct cost_terms){.hops = 1,
                             .transfers = 2 * peers,
                             .block_bytes = bytes,
                             .blocks_moved = 2 * peers,
                             .busy_ranks = topology->size,
                             .peers_at_once = peers};
}

struct cost_terms packed_tree_cost(const struct topology *topology, double bytes) {
  struct cost_terms terms = packed_cost(topology, bytes, log2_up(topology->size), topology->size);
  terms.is_one_way = true;
  return terms;
}
