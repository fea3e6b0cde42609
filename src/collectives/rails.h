/* The common round of the reductions that move one chunk on each rail (see rails_of). In every
 * subgroup, the rail's leader reduces the members' chunks and then communicates with the other
 * subgroups. These functions have no state and need no lock. */
#ifndef ECCL_COLLECTIVES_RAILS_H
#define ECCL_COLLECTIVES_RAILS_H

#include "collectives/subgroups.h"

typedef void rail_planner(struct plan *plan, const struct call *call, int rail, size_t index);

static inline int rail_leader_of(const struct call *call, int rail) {
  return subgroup_member(call, own_subgroup(call), rail);
}

/* Plans one round, as a planner does. For each rail, `lead` adds the leader's steps, and `follow`
 * adds the steps with which another rank gets the result. */
bool rails_plan_round(struct plan *plan, const struct call *call, size_t round, rail_planner *lead,
                      rail_planner *follow);

/* How many ranks of a subgroup get a chunk to lead in a call of this size. */
double rails_busy_leaders(const struct topology *topology, double bytes);
cost_function rails_local_cost;

#endif
