/* An algorithm is a planner and an account of what it costs. See engine/plan.h for the steps. */
#ifndef ECCL_COLLECTIVES_ALGORITHM_H
#define ECCL_COLLECTIVES_ALGORITHM_H

#include "collectives/cost.h"
#include "engine/plan.h"

struct algorithm {
  const char *name;
  planner *plan;
  /* `bytes` are those of the call's count: the whole buffer, or one rank's block of it. */
  struct load (*load)(const struct layout *layout, double bytes);
  /* How many chunks the window should hold: this many, and this many more for each peer. */
  int chunks_in_flight, chunks_in_flight_per_peer;
  /* Partial results travel, wide, and are not combined in rank order. */
  bool sends_partials;
};

/* Each list ends with NULL. The first entry suits every call, on one rank too; the others may
 * assume two or more. */
extern const struct algorithm *const *const algorithm_table[COLLECTIVES];

#endif
