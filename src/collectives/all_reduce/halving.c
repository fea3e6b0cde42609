/* Recursive halving, then recursive doubling (Rabenseifner's algorithm). Subgroups at distance 1,
 * 2, 4, ... each reduce half of what they have left of a chunk, and then exchange the results in
 * reverse order. It takes 2 log h hops, and each link carries about twice the buffer, which suits
 * medium messages on many hosts. */
#include "collectives/rails.h"

static struct span half_of(const struct call *call, struct span whole, bool upper) {
  size_t lower = whole.count / 2;
  return upper ? span_part(call, whole, lower, whole.count - lower)
               : span_part(call, whole, 0, lower);
}

static void halve_from(struct plan *plan, const struct call *call, int rail, int distance,
                       struct span partial, struct span result) {
  int peer = subgroup_member(call, own_subgroup(call) ^ distance, rail);
  bool keeps_upper = own_subgroup(call) & distance;
  struct span kept = half_of(call, partial, keeps_upper);
  struct span kept_result = half_of(call, result, keeps_upper);
  plan_send(plan, only(peer), half_of(call, partial, !keeps_upper));
  if (2 * distance == power_of_two_subgroups(call->topology)) {
    plan_reduce(plan, both(call->rank, peer), kept, kept_result);
    plan_reply(plan, both(call->rank, peer), kept_result);
  } else {
    struct span sum = span_is_scratch(kept) ? kept : plan_scratch(plan, SCRATCH_RESULT, kept, true);
    plan_reduce(plan, both(call->rank, peer), kept, sum);
    halve_from(plan, call, rail, 2 * distance, sum, kept_result);
    plan_send(plan, only(peer), kept_result);
  }
  plan_receive(plan, peer, half_of(call, result, !keeps_upper));
}

static void halve(struct plan *plan, const struct call *call, int rail, struct span partial,
                  struct span result) {
  halve_from(plan, call, rail, 1, partial, result);
}

static void lead(struct plan *plan, const struct call *call, const struct rail *rail,
                 struct span partial, const void *unused) {
  (void)unused;
  subgroups_exchange(plan, call, rail->number, halve, partial, rail->result);
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  return rails_plan_round(plan, call, round, lead, true);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  int levels = log2_down(topology->subgroups);
  int extras = log2_up(topology->subgroups) - levels;
  double rail_leaders = rails_busy_leaders(topology, bytes);
  return (struct cost_terms){.hops = 2 * (levels + extras),
                             .hops_for_each_chunk = true,
                             .transfers = 4 * (levels + extras),
                             .block_bytes = bytes / rail_leaders,
                             .blocks_moved =
                                 4 * (1 - 1.0 / power_of_two_subgroups(topology) + extras),
                             .busy_ranks = rail_leaders * topology->subgroups};
}

const struct algorithm all_reduce_halving = {.name = "halving",
                                             .plan = plan_round,
                                             .cost = cost,
                                             .local_cost = rails_local_cost,
                                             .chunks_in_flight_per_rail = 3,
                                             .sends_partials = true,
                                             .reorders = true};
