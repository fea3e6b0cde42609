/* Recursive halving: islands at distance 1, 2, 4, ... each keep half of what they have left of a
 * chunk, and hand the results back in reverse. 2 log h hops, and about twice the buffer over each
 * link: for middling messages on many hosts. */
#include "collectives/rails.h"

static struct span half_of(const struct call *call, struct span whole, bool upper) {
  size_t lower = whole.count / 2;
  return upper ? span_part(call, whole, lower, whole.count - lower)
               : span_part(call, whole, 0, lower);
}

static void halve_from(struct plan *plan, const struct call *call, int track, int distance,
                       struct span partial, struct span result) {
  int partner = island_member(call, own_island(call) ^ distance, track);
  bool keeps_upper = own_island(call) & distance;
  struct span kept = half_of(call, partial, keeps_upper);
  struct span kept_result = half_of(call, result, keeps_upper);
  plan_send(plan, only(partner), half_of(call, partial, !keeps_upper));
  if (2 * distance == core_islands(call->layout)) {
    plan_reduce(plan, both(call->rank, partner), kept, kept_result);
  } else {
    struct span sum =
        plan_is_scratch(plan, kept) ? kept : plan_scratch(plan, SCRATCH_RESULT, kept, true);
    plan_reduce(plan, both(call->rank, partner), kept, sum);
    halve_from(plan, call, track, 2 * distance, sum, kept_result);
  }
  plan_send(plan, only(partner), kept_result);
  plan_receive(plan, partner, half_of(call, result, !keeps_upper));
}

static void halve(struct plan *plan, const struct call *call, int track, struct span partial,
                  struct span result) {
  halve_from(plan, call, track, 1, partial, result);
}

static void share(struct plan *plan, const struct call *call, int track, size_t index) {
  island_share(plan, call, carrier_of(call, track), output_chunk(call, 0, index));
}

static void carry(struct plan *plan, const struct call *call, int track, size_t index) {
  struct span partial = island_reduce(plan, call, input_chunk(call, 0, index));
  islands_exchange(plan, call, track, halve, partial, output_chunk(call, 0, index));
  share(plan, call, track, index);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  return tracks_plan_round(plan, call, round, carry, share);
}

static struct load load(const struct layout *layout, double bytes) {
  int levels = log2_down(layout->islands);
  int extras = log2_up(layout->islands) - levels;
  double carriers = tracks_carriers(layout, bytes);
  return (struct load){.hops = 2 * (levels + extras),
                       .hops_for_each_chunk = true,
                       .transfers = 4 * (levels + extras),
                       .block_bytes = bytes / carriers,
                       .blocks_moved = 4 * (1 - 1.0 / core_islands(layout) + extras),
                       .busy_ranks = carriers * layout->islands};
}

const struct algorithm all_reduce_halving = {.name = "halving",
                                             .plan = plan_round,
                                             .load = load,
                                             .local_load = tracks_local_load,
                                             .chunks_in_flight_per_track = 3,
                                             .sends_partials = true,
                                             .reorders = true};
