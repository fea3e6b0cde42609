/* Bruck's algorithm: a block that must go d ranks ahead makes one hop for each set bit of d, packed
 * with all other blocks whose distance has that bit. Half of the buffer makes each of log n hops,
 * which suits small, equal blocks on many ranks. It works in place. */
#include "collectives/patterns.h"

/* A chunk whose total distance is d stays at index d of the pack, on whichever rank holds it. */
static void hop(struct plan *plan, const struct call *call, struct span like, int bit) {
  int moving = 0;
  for (int d = bit; d < call->size; d += 2 * bit) {
    int run = d + bit < call->size ? bit : call->size - d;
    plan_copy(plan, pack_part(plan, SCRATCH_PACK, like, d, run),
              pack_part(plan, SCRATCH_RESULT, like, moving, run));
    moving += run;
  }
  struct span outgoing = pack_part(plan, SCRATCH_RESULT, like, 0, moving);
  plan_send(plan, only(rank_after(call, call->rank, bit)), outgoing);
  plan_receive(plan, rank_after(call, call->rank, -bit), outgoing);
  for (int d = bit; d < call->size; d += 2 * bit) {
    int run = d + bit < call->size ? bit : call->size - d;
    plan_copy(plan, pack_part(plan, SCRATCH_RESULT, like, (d - bit) / 2, run),
              pack_part(plan, SCRATCH_PACK, like, d, run));
  }
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span like = input_chunk(call, 0, round);
  for (int d = 0; d < call->size; d++)
    plan_copy(plan, input_chunk(call, rank_after(call, call->rank, d), round),
              pack_part(plan, SCRATCH_PACK, like, d, 1));
  for (int bit = 1; bit < call->size; bit *= 2)
    hop(plan, call, like, bit);
  for (int d = 0; d < call->size; d++)
    plan_copy(plan, pack_part(plan, SCRATCH_PACK, like, d, 1),
              output_chunk(call, rank_after(call, call->rank, -d), round));
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->size);
  struct cost_terms terms = packed_cost(topology, bytes, levels, 2 * levels * topology->size);
  terms.busy_ranks = topology->size;
  return terms;
}

const struct algorithm all_to_all_bruck = {
    .name = "bruck", .plan = plan_round, .cost = cost, .chunks_in_flight = 2, .packs = true};
