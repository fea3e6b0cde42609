/* Where a communicator's ranks are, and what links join them. The communicator fills it in once,
 * with the same values on every rank. The selector and the algorithms only read it, and need no
 * lock.
 *
 * Hierarchical algorithms work on subgroups: ranks that cooperate through shared memory, and act as
 * one towards the other subgroups. Across a network, a subgroup is a host. On a single host it is a
 * group of the hierarchy's next level, such as a socket, or one rank if the host has few. Within a
 * subgroup, data moves up and down the remaining levels (collectives/subgroups.h). */
#ifndef ECCL_COLLECTIVES_TOPOLOGY_H
#define ECCL_COLLECTIVES_TOPOLOGY_H

#include "collectives/hierarchy.h"
#include "schedule/plan.h"
#include "transport/link_model.h"

#define MAX_RAILS 24

struct topology {
  int size;
  bool networked;               /* some ranks do not share memory */
  double oversubscription;      /* ranks for each core */
  struct link_model link;       /* the slowest between any two ranks */
  struct link_model local_link; /* within a subgroup */
  struct hierarchy hierarchy;
  int *index_of; /* by rank: its index in `members` */

  /* The level of the hierarchy whose groups are the subgroups. The next four are that level's. */
  int subgroup_level;
  int subgroups;
  const int *members, *starts, *subgroup_of;
  int largest_subgroup;
  int *strides; /* by subgroup; see subgroup_member */
};

/* Returns false if memory ran out. The topology must be freed in either case. */
bool topology_init(struct topology *topology, int size, const struct place *places,
                   double oversubscription, struct link_models links);
void topology_free(struct topology *topology);

static inline int topology_hosts(const struct topology *topology) {
  return topology->networked ? topology->subgroups : 1;
}

static inline int topology_levels_in_subgroup(const struct topology *topology) {
  return topology->hierarchy.depth - topology->subgroup_level;
}

/* Algorithms normally send one chunk ahead, so that a late peer does not stall them. In lockstep
 * they instead send to a peer straight after they receive from it, so that the transport can do
 * both copies in one pass. That pays only if each rank has a core, since a peer is then seldom
 * late. */
static inline bool topology_runs_in_lockstep(const struct topology *topology) {
  return topology->link.combines_recv_send && topology->oversubscription <= 1;
}

/* An algorithm that sends each chunk to all peers runs in lockstep only on two ranks. With more,
 * the peers share one copy of the chunk, which cannot be combined with the receive from any one of
 * them. */
static inline bool topology_is_two_ranks_in_lockstep(const struct topology *topology) {
  return topology->size == 2 && topology_runs_in_lockstep(topology);
}

static inline bool topology_has_only_lookahead_links(const struct topology *topology) {
  return topology->link.lookahead_bytes && topology->largest_subgroup == 1;
}

/* How many rounds ahead an algorithm sends, if each round sends this many chunks over the network.
 * It is at least 1. */
static inline size_t rounds_ahead(const struct call *call, size_t chunks) {
  return size_max(1, call->topology->link.lookahead_bytes / FRAME_MAX_BYTES / size_max(chunks, 1));
}

/* The same for an algorithm that sends so many chunks to each peer. Shared memory has no room for a
 * lookahead, so there is one only if all peers are across the network. */
static inline size_t rounds_ahead_to_all(const struct call *call, size_t chunks_per_peer) {
  const struct topology *topology = call->topology;
  if (!topology_has_only_lookahead_links(topology))
    return 1;
  return rounds_ahead(call, chunks_per_peer * (size_t)(topology->size - 1));
}

/* Iterates over the chunks that a round sends to stay `ahead` rounds ahead. The first round sends
 * several, and the last rounds send none. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define FOR_EACH_CHUNK_AHEAD(index, call, round, ahead)                                            \
  for (size_t index = (round) ? (round) + (ahead) : 0;                                             \
       index <= (round) + (ahead) && (!index || has_chunk_after(call, index - 1)); index++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int own_subgroup(const struct call *call) {
  return call->topology->subgroup_of[call->rank];
}

static inline struct ranks subgroup_ranks(const struct call *call, int subgroup) {
  const int *start = &call->topology->starts[subgroup];
  return (struct ranks){.list = call->topology->members + start[0], .count = start[1] - start[0]};
}

/* The index wraps around the subgroup's members. Member 0 is the lowest rank, and in a large
 * subgroup the next ones lie far apart. */
static inline int subgroup_member(const struct call *call, int subgroup, int index) {
  struct ranks members = subgroup_ranks(call, subgroup);
  return members.list[index * call->topology->strides[subgroup] % members.count];
}

/* The subgroup that is `distance` places after `subgroup`, wrapping around. The distance may be
 * negative, down to minus the number of subgroups. */
static inline int subgroup_after(const struct call *call, int subgroup, int distance) {
  return (subgroup + distance + call->topology->subgroups) % call->topology->subgroups;
}

#endif
