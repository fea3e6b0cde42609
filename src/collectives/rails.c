#include "collectives/rails.h"

/* A rank first contributes to the rails that others lead, then leads its own rails, and receives
 * the other leaders' results last. In that order the leaders work in parallel. */
bool rails_plan_round(struct plan *plan, const struct call *call, size_t round, rail_planner *lead,
                      rail_planner *follow) {
  int rails = rails_of(call->topology);
  size_t first = round * (size_t)rails;
  for (int rail = 0; rail < rails; rail++)
    if (rail_leader_of(call, rail) != call->rank)
      subgroup_contribute(plan, rail_leader_of(call, rail),
                          input_chunk(call, 0, first + (size_t)rail));
  for (int rail = 0; rail < rails; rail++)
    if (rail_leader_of(call, rail) == call->rank)
      lead(plan, call, rail, first + (size_t)rail);
  for (int rail = 0; rail < rails; rail++)
    if (rail_leader_of(call, rail) != call->rank)
      follow(plan, call, rail, first + (size_t)rail);
  return has_chunk_after(call, first + (size_t)rails - 1);
}

double rails_busy_leaders(const struct topology *topology, double bytes) {
  double most = (double)rail_leaders_of(topology);
  double chunks = bytes / (double)cost_chunk_bytes(topology);
  if (chunks < 1)
    return 1;
  return chunks < most ? chunks : most;
}

struct cost_terms rails_local_cost(const struct topology *topology, double bytes) {
  double others = topology->largest_subgroup - 1;
  double rail_leaders = rails_busy_leaders(topology, bytes);
  if (others == 0)
    return (struct cost_terms){0};
  return (struct cost_terms){.hops = 2,
                             .transfers = 2 * (others + rail_leaders - 1),
                             .block_bytes = bytes / rail_leaders,
                             .blocks_moved = others + 2 * (rail_leaders - 1),
                             .busy_ranks = (rail_leaders < others ? rail_leaders + 1 : others + 1) *
                                           topology->subgroups};
}
