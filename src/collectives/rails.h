/* Reductions that take one chunk along each track in a round. In every island, the track's carrier
 * reduces the chunk and deals with the other islands. */
#ifndef ECCL_COLLECTIVES_RAILS_H
#define ECCL_COLLECTIVES_RAILS_H

#include "collectives/subgroups.h"

typedef void track_work(struct plan *plan, const struct call *call, int track, size_t index);

static inline int carrier_of(const struct call *call, int track) {
  return island_member(call, own_island(call), track);
}

/* A planner's work. `carry` is the carrier's part, and `take` the other ranks' afterwards. */
bool tracks_plan_round(struct plan *plan, const struct call *call, size_t round, track_work *carry,
                       track_work *take);

/* How many ranks of an island have a chunk to carry. */
double tracks_carriers(const struct layout *layout, double bytes);
load_function tracks_local_load;

#endif
