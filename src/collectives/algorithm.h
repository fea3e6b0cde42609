/* An algorithm is a planner, which turns a call into steps (schedule/plan.h), and a description of
 * its costs and restrictions. The selector chooses one from `algorithm_table`, and the schedule
 * calls its planner. Planners and cost functions are pure, so they need no lock.
 *
 * In the algorithms' comments, n is the number of ranks and h is the number of subgroups. A block
 * is one rank's part of a buffer, and a chunk is the part of a block that one frame carries. */
#ifndef ECCL_COLLECTIVES_ALGORITHM_H
#define ECCL_COLLECTIVES_ALGORITHM_H

#include "collectives/cost.h"
#include "schedule/plan.h"

/* `bytes` is the size of the call's count: the whole buffer, or one rank's block of it. */
typedef struct cost_terms cost_function(const struct topology *topology, double bytes);

struct algorithm {
  const char *name;
  planner *plan;
  cost_function *cost;
  cost_function *local_cost; /* the further cost within the subgroups; NULL for a flat algorithm */
  /* How many chunks the window must hold: a fixed number, and more for each peer and for each
   * rail. */
  int chunks_in_flight, chunks_in_flight_per_peer, chunks_in_flight_per_rail;
  bool packs;              /* a frame holds a chunk of every rank */
  bool sends_partials;     /* it sends partial results, which have the accumulator's type */
  bool reorders;           /* operands are not combined one by one in rank order */
  bool only_regroups;      /* but they keep that order, so the operation need not commute */
  bool connects_all_ranks; /* so the selector avoids it in large jobs on several hosts or sockets */
  /* No step reads the output, except to reply with a result just reduced. So the output may bypass
   * the cache, and each block may have chunks of its own length. */
  bool never_forwards;
  /* In a call in place, it overwrites input that it has sent without waiting for a reply. That
   * rules out zero copy. */
  bool overwrites_sent_input;
  /* Its frames may be rounded to 8 bits. That needs each result to be computed by one rank and
   * passed on in whole frames, and a value to cross the network at most once for each host. */
  bool may_quantize;
};

/* Pipelined algorithms move several chunks side by side, each on its own rail. A rail has a leader
 * in every subgroup. There are enough rails to keep both the links and the local ranks busy. */
static inline int rails_of(const struct topology *topology) {
  enum { MIN_RAILS = 4 };
  int largest = topology->largest_subgroup;
  return largest > MAX_RAILS ? MAX_RAILS : (int)round_up(MIN_RAILS, (size_t)largest);
}

/* How many ranks of the largest subgroup lead a rail. */
static inline size_t rail_leaders_of(const struct topology *topology) {
  return size_min((size_t)topology->largest_subgroup, (size_t)rails_of(topology));
}

/* Each list ends with NULL. The first entry works for every call, on one rank too; the others may
 * assume two or more subgroups. */
extern const struct algorithm *const *const algorithm_table[COLLECTIVES];

#endif
