/* The ring of islands, on which each block crosses each link once to be reduced, and once more to
 * be spread.
 *
 * Every island is the home of one block in each lane. A lap takes one chunk round the ring on each
 * track, in stages. In stage s, an island works on the blocks whose home is s + 1 places before it:
 * it adds its own input until they are home, and passes results on after that. */
#ifndef ECCL_COLLECTIVES_RING_H
#define ECCL_COLLECTIVES_RING_H

#include "collectives/subgroups.h"

struct ring {
  const struct call *call;
  int stripes;
  /* With both, the blocks of the buffers are in the order of their homes. With one, a block is a
   * rank's, and its lane is that rank's place in its island. */
  bool reduces, gathers;
};

/* A planner's work. */
bool ring_plan_round(struct plan *plan, const struct ring *ring, size_t round);

/* For so many bytes in all, which go round the ring once or twice. */
struct cost_terms ring_cost(const struct topology *topology, double total_bytes, double times);
struct cost_terms ring_local_cost(const struct topology *topology, double total_bytes,
                                  double times);
/* Those of one lap with a block of `bytes` for each rank. */
cost_function ring_blocks_cost, ring_blocks_local_cost;

#endif
