/* An algorithm is a planner and an account of what it costs. See schedule/plan.h for the steps. */
#ifndef ECCL_COLLECTIVES_ALGORITHM_H
#define ECCL_COLLECTIVES_ALGORITHM_H

#include "collectives/cost.h"
#include "schedule/plan.h"

/* `bytes` are those of the call's count: the whole buffer, or one rank's block of it. */
typedef struct cost_terms cost_function(const struct topology *topology, double bytes);

struct algorithm {
  const char *name;
  planner *plan;
  cost_function *cost;
  cost_function *local_cost; /* of a two-level algorithm, within the islands */
  /* How many chunks the window should hold: this many, and more for each peer and each track. */
  int chunks_in_flight, chunks_in_flight_per_peer, chunks_in_flight_per_rail;
  bool packs;              /* a frame holds a chunk of every rank */
  bool sends_partials;     /* which are wide */
  bool reorders;           /* operands are not combined in rank order */
  bool connects_all_ranks; /* it links some rank to all others */
  bool never_forwards; /* no step reads the output, but to answer with what it has just reduced */
  /* In place, it changes input that it has sent without waiting for an answer. */
  bool overwrites_sent_input;
};

/* Pipelined algorithms move several chunks side by side, each on a track with its own carrier in
 * every island: enough to keep the links busy, and the local ranks too. */
static inline int rails_of(const struct topology *topology) {
  enum { MIN_RAILS = 4, MAX_RAILS = 24 };
  int largest = topology->largest_subgroup;
  return largest > MAX_RAILS ? MAX_RAILS : (int)round_up(MIN_RAILS, (size_t)largest);
}

/* How many ranks of the largest island carry a track. */
static inline size_t rail_leaders_of(const struct topology *topology) {
  return size_min((size_t)topology->largest_subgroup, (size_t)rails_of(topology));
}

/* Each list ends with NULL. The first entry works for every call, on one rank too; the others may
 * assume two or more islands. */
extern const struct algorithm *const *const algorithm_table[COLLECTIVES];

#endif
