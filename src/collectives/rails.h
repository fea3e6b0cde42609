/* Reductions that take one chunk along each track in a round. In every island, the track's carrier
 * reduces the chunk and deals with the other islands. */
#ifndef ECCL_COLLECTIVES_RAILS_H
#define ECCL_COLLECTIVES_RAILS_H

#include "collectives/subgroups.h"

typedef void rail_planner(struct plan *plan, const struct call *call, int rail, size_t index);

static inline int rail_leader_of(const struct call *call, int rail) {
  return subgroup_member(call, own_subgroup(call), rail);
}

/* A planner's work. `carry` is the carrier's part, and `take` the other ranks' afterwards. */
bool rails_plan_round(struct plan *plan, const struct call *call, size_t round, rail_planner *lead,
                      rail_planner *follow);

/* How many ranks of an island have a chunk to carry. */
double rails_busy_leaders(const struct topology *topology, double bytes);
cost_function rails_local_cost;

#endif
