/* The dissemination barrier among the subgroups' leaders: each signals the leader at distance 1, 2,
 * 4, ... and waits for the matching signal. It takes log h hops, and suits many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span nothing = output_chunk(call, 0, round);
  int leader = subgroup_member(call, own_subgroup(call), 0);
  struct tier tiers[MAX_LEVELS];
  int tier = subgroup_tiers(call, leader, tiers) - 1;
  /* The first child of each tier is its leader. */
  for (; tier >= 0 && tiers[tier].leader == call->rank; tier--)
    for (int i = 1; i < tiers[tier].children.count; i++)
      plan_receive(plan, rank_in(&tiers[tier].children, i), nothing);
  if (tier >= 0)
    plan_send(plan, only(tiers[tier].leader), nothing);
  for (int distance = 1; tier < 0 && distance < call->topology->subgroups; distance *= 2) {
    plan_send(plan, only(leader_after(call, distance, 0)), nothing);
    plan_receive(plan, leader_after(call, -distance, 0), nothing);
  }
  subgroup_broadcast(plan, call, leader, nothing);
  return false;
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->subgroups);
  return (struct cost_terms){.hops = levels,
                             .transfers = 2 * levels,
                             .block_bytes = bytes,
                             .busy_ranks = topology->subgroups};
}

const struct algorithm barrier_dissemination = {.name = "dissemination",
                                                .plan = plan_round,
                                                .cost = cost,
                                                .local_cost = subgroup_round_trip_cost,
                                                .chunks_in_flight = 1};
