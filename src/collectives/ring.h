/* The ring that the all-reduce, reduce-scatter and all-gather algorithms of that name share. Its
 * nodes are the subgroups. Each block crosses each link once to be reduced, and once more to be
 * gathered by all. These functions have no state and need no lock.
 *
 * The blocks are grouped into slices, and every subgroup owns one block of each slice. Within a
 * subgroup, member i leads slice i. One iteration takes one chunk on each rail round the ring, in
 * stages. In stage s, a subgroup works on the blocks whose owner is s + 1 places before it. Until
 * those blocks reach their owner, it adds its own input to them. After that it forwards the
 * results. */
#ifndef ECCL_COLLECTIVES_RING_H
#define ECCL_COLLECTIVES_RING_H

#include "collectives/subgroups.h"

struct ring {
  const struct call *call;
  int slices;
  /* In an all-reduce both are set, and the blocks are numbered by owner and then by slice.
   * Otherwise there is a block for each rank, and its slice is that rank's index in its
   * subgroup. */
  bool reduces, gathers;
};

/* Plans one round, as a planner does. */
bool ring_plan_round(struct plan *plan, const struct ring *ring, size_t round);

/* The costs, between and within the subgroups, of taking `total_bytes` round the ring once or
 * twice. */
struct cost_terms ring_cost(const struct topology *topology, double total_bytes, double times);
struct cost_terms ring_local_cost(const struct topology *topology, double total_bytes,
                                  double times);
/* The same for going round once with a block of `bytes` for each rank. */
cost_function ring_blocks_cost, ring_blocks_local_cost;

#endif
