/* Partial results flow down a chain of islands that ends at the root's, a chunk on each track in
 * every round. h - 1 hops, but each host sends the buffer once: for large messages over a network.
 */
#include "collectives/islands.h"

static void carry(struct plan *plan, const struct call *call, int track, size_t index) {
  int root = call->signature.root;
  int place = island_place(call, root);
  int previous = island_member(call, island_after(call, own_island(call), -1), track);
  int next = place ? island_member(call, island_after(call, own_island(call), 1), track) : root;
  struct span own = island_reduce(plan, call, input_chunk(call, 0, index));
  struct span sum = own;
  if (place != 1) {
    sum = call->rank == root
              ? output_chunk(call, 0, index)
              : plan_scratch(plan, place ? SCRATCH_RESULT : SCRATCH_PACK, own, place != 0);
    plan_reduce(plan, both(previous, call->rank), own, sum);
  }
  plan_send(plan, only(next), sum);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int tracks = tracks_of(call->layout);
  size_t first = round * (size_t)tracks;
  enum { CONTRIBUTE, CARRY, TAKE, PASSES };
  for (int pass = 0; pass < PASSES; pass++) {
    for (int track = 0; track < tracks; track++) {
      int carrier = island_member(call, own_island(call), track);
      size_t index = first + (size_t)track;
      if ((carrier == call->rank) != (pass == CARRY))
        continue;
      if (pass == CARRY)
        carry(plan, call, track, index);
      else if (pass == CONTRIBUTE)
        island_contribute(plan, carrier, input_chunk(call, 0, index));
      else if (call->rank == call->signature.root)
        plan_receive(plan, carrier, output_chunk(call, 0, index));
    }
  }
  return has_chunk_after(call, first + (size_t)tracks - 1);
}

static struct load local_load(const struct layout *layout, double bytes) {
  double others = layout->largest_island - 1;
  return (struct load){.hops = others ? 2 : 0,
                       .transfers = 3 * others,
                       .block_bytes = bytes / layout->largest_island,
                       .blocks_moved = 3 * others,
                       .busy_ranks = layout->size};
}

const struct algorithm reduce_chain = {.name = "chain",
                                       .plan = plan_round,
                                       .load = islands_chain_load,
                                       .local_load = local_load,
                                       .chunks_in_flight_per_track = 2,
                                       .sends_partials = true,
                                       .reorders = true};
