/* Where a communicator's ranks are. Every rank has the same values.
 *
 * The two-level algorithms see islands: ranks that work together through shared memory, and as one
 * with the other islands. Across a network an island is a host. A host with many ranks that is
 * alone is cut into several, which keeps a rank's peers few. On a small one, each rank is an
 * island. */
#ifndef ECCL_COLLECTIVES_TOPOLOGY_H
#define ECCL_COLLECTIVES_TOPOLOGY_H

#include "schedule/plan.h"

/* Up to this many ranks may all deal with each other in calls that have another way. */
#define FEW_RANKS 16

struct layout {
  int size;
  bool networked;  /* some ranks do not share memory */
  double crowding; /* ranks for each core */
  int islands, largest_island;
  int *members;   /* the ranks, island after island, each ascending */
  int *starts;    /* of the islands in `members`, and the end of the last */
  int *island_of; /* by rank */
};

/* Ranks with equal `hosts` share memory. False if memory ran out. */
bool layout_init(struct layout *layout, int size, const uint64_t *hosts, double crowding);
void layout_free(struct layout *layout);

static inline int layout_hosts(const struct layout *layout) {
  return layout->networked ? layout->islands : 1;
}

/* Where each rank has a core and all share memory, a peer is seldom late, and sends need not run a
 * chunk ahead. A send can then follow the receive from its peer, and the transport may swap the
 * two. */
static inline bool layout_keeps_step(const struct layout *layout) {
  return !layout->networked && layout->crowding <= 1;
}

/* What goes to several peers is written once for all, so it cannot take the place of any frame. */
static inline bool layout_is_pair_in_step(const struct layout *layout) {
  return layout->size == 2 && layout_keeps_step(layout);
}

static inline int own_island(const struct call *call) {
  return call->layout->island_of[call->rank];
}

static inline struct ranks island_ranks(const struct call *call, int island) {
  const int *start = &call->layout->starts[island];
  return (struct ranks){.list = call->layout->members + start[0], .count = start[1] - start[0]};
}

/* Counts round and round the island's members. */
static inline int island_member(const struct call *call, int island, int index) {
  struct ranks members = island_ranks(call, island);
  return members.list[index % members.count];
}

/* The island `distance` places after another round the ring; at most one lap either way. */
static inline int island_after(const struct call *call, int island, int distance) {
  return (island + distance + call->layout->islands) % call->layout->islands;
}

#endif
