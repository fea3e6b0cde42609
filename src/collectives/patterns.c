#include "collectives/patterns.h"

struct call divided_among_ranks(const struct call *call) {
  size_t total = call->input_blocks.total;
  /* Whole cache lines, so that every block is as well aligned as the buffer. */
  size_t each = round_up(divide_up(total, (size_t)call->size), CACHE_LINE / call->element_size);
  struct call divided = *call;
  divided.input_blocks = divided.output_blocks = (struct blocks){.longest = each, .total = total};
  return divided;
}

/* Each rank starts with another peer, so that they do not all turn to the same one at once. */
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

void ring_reduce_blocks(struct plan *plan, const struct call *call, size_t index,
                        struct span result) {
  int next = rank_after(call, call->rank, 1);
  int previous = rank_after(call, call->rank, -1);
  struct span partial = plan_wide_operand(plan, input_chunk(call, previous, index));
  for (int distance = 2; distance <= call->size; distance++) {
    plan_send(plan, only(next), partial);
    int block = rank_after(call, call->rank, -distance);
    struct span own = plan_wide_operand(plan, input_chunk(call, block, index));
    partial = block == call->rank ? result : plan_scratch(plan, own, true);
    plan_reduce(plan, both(previous, call->rank), own, partial);
  }
}

void ring_spread_blocks(struct plan *plan, const struct call *call, size_t index) {
  int next = rank_after(call, call->rank, 1);
  int previous = rank_after(call, call->rank, -1);
  for (int distance = 0; distance < call->size - 1; distance++) {
    int block = rank_after(call, call->rank, -distance);
    plan_send(plan, only(next), output_chunk(call, block, index));
    plan_receive(plan, previous, output_chunk(call, rank_after(call, block, -1), index));
  }
}
