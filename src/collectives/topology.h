/* Where a communicator's ranks are. Every rank has the same values.
 *
 * The two-level algorithms see islands: ranks that work together through shared memory, and as one
 * with the other islands. Across a network an island is a host. A host with many ranks that is
 * alone is cut into several, which keeps a rank's peers few. On a small one, each rank is an
 * island. */
#ifndef ECCL_COLLECTIVES_TOPOLOGY_H
#define ECCL_COLLECTIVES_TOPOLOGY_H

#include "schedule/plan.h"
#include "transport/link_model.h"

/* Up to this many ranks may all deal with each other in calls that have another way. */
#define FLAT_MAX_RANKS 16

struct topology {
  int size;
  bool networked;               /* some ranks do not share memory */
  double oversubscription;      /* ranks for each core */
  struct link_model link;       /* the slowest between any two ranks */
  struct link_model local_link; /* within a subgroup */
  int subgroups, largest_subgroup;
  int *members;     /* the ranks, island after island, each ascending */
  int *starts;      /* of the islands in `members`, and the end of the last */
  int *subgroup_of; /* by rank */
};

/* Ranks with equal `hosts` share memory. False if memory ran out. */
bool topology_init(struct topology *topology, int size, const uint64_t *hosts,
                   double oversubscription, struct link_models links);
void topology_free(struct topology *topology);

static inline int topology_hosts(const struct topology *topology) {
  return topology->networked ? topology->subgroups : 1;
}

/* Where each rank has a core and all share memory, a peer is seldom late, and sends need not run a
 * chunk ahead. A send can then follow the receive from its peer, and the transport may swap the
 * two. */
static inline bool topology_runs_in_lockstep(const struct topology *topology) {
  return topology->link.fuses_recv_send && topology->oversubscription <= 1;
}

/* What goes to several peers is written once for all, so it cannot take the place of any frame. */
static inline bool topology_is_pair_in_lockstep(const struct topology *topology) {
  return topology->size == 2 && topology_runs_in_lockstep(topology);
}

static inline int own_subgroup(const struct call *call) {
  return call->topology->subgroup_of[call->rank];
}

static inline struct ranks subgroup_ranks(const struct call *call, int subgroup) {
  const int *start = &call->topology->starts[subgroup];
  return (struct ranks){.list = call->topology->members + start[0], .count = start[1] - start[0]};
}

/* Counts round and round the island's members. */
static inline int subgroup_member(const struct call *call, int subgroup, int index) {
  struct ranks members = subgroup_ranks(call, subgroup);
  return members.list[index % members.count];
}

/* The island `distance` places after another round the ring; at most one lap either way. */
static inline int subgroup_after(const struct call *call, int subgroup, int distance) {
  return (subgroup + distance + call->topology->subgroups) % call->topology->subgroups;
}

#endif
