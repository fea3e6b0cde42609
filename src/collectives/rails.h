/* The pipelined algorithms move one chunk on each rail at a time (see rails_of). In every subgroup,
 * the members' chunks are reduced on their way up to the rail's leader. The leader communicates
 * with the other subgroups, and its result goes back down. These functions have no state and need
 * no lock. */
#ifndef ECCL_COLLECTIVES_RAILS_H
#define ECCL_COLLECTIVES_RAILS_H

#include "collectives/subgroups.h"

#define ABSENT_SPAN ((struct span){.absent = true})

/* What one rail does in this rank's subgroup. Either span may be absent. */
struct rail {
  int number, leader;
  struct span input;  /* to be reduced */
  struct span result; /* to be broadcast */
};

/* Adds a leader's steps with the other subgroups. `partial` is its subgroup's reduced input. */
typedef void rail_planner(struct plan *plan, const struct call *call, const struct rail *rail,
                          struct span partial, const void *argument);

/* Plans the rails side by side, so that their leaders work in parallel. */
void rails_plan(struct plan *plan, const struct call *call, const struct rail *rails, int count,
                rail_planner *lead, const void *argument);

static inline int rail_leader_of(const struct call *call, int rail) {
  return subgroup_member(call, own_subgroup(call), rail);
}

/* Plans one round of a reduction of whole buffers, as a planner does. `lead` gets the index of the
 * round's first chunk, a size_t. With `broadcasts`, all members get the leaders' results. */
bool rails_plan_round(struct plan *plan, const struct call *call, size_t round, rail_planner *lead,
                      bool broadcasts);

/* How many ranks of a subgroup get a chunk to lead in a call of this size. */
double rails_busy_leaders(const struct topology *topology, double bytes);
cost_function rails_local_cost;

#endif
