/* The dissemination barrier among the subgroups' leaders: each signals the leader at distance 1, 2,
 * 4, ... and waits for the matching signal. It takes log h hops, and suits many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span nothing = output_chunk(call, 0, round);
  struct ranks members = subgroup_ranks(call, own_subgroup(call));
  int leader = members.list[0];
  if (call->rank == leader) {
    for (int i = 1; i < members.count; i++)
      plan_receive(plan, members.list[i], nothing);
    for (int distance = 1; distance < call->topology->subgroups; distance *= 2) {
      plan_send(plan, only(leader_after(call, distance, 0)), nothing);
      plan_receive(plan, leader_after(call, -distance, 0), nothing);
    }
  } else {
    plan_send(plan, only(leader), nothing);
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
