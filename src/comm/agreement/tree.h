/* The binomial tree over a shrink's survivors, by place, and how it closes up around ranks that are
 * gone. Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_TREE_H
#define ECCL_COMM_AGREEMENT_TREE_H

#include "comm/agreement/state.h"
#include "fault/detector.h"

/* For any place but 0. */
static inline int tree_parent(int index) {
  return index & (index - 1);
}

static inline bool tree_is_ancestor(int ancestor, int index) {
  return index > ancestor && (!ancestor || index - ancestor < (ancestor & -ancestor));
}

/* This rank's child after the one at `previous`, which starts as its own place; or -1. */
static inline int tree_next_child(const struct shrink *shrink, int previous) {
  int index = shrink->index;
  int distance = previous == index ? 1 : 2 * (previous - index);
  return index + distance < shrink->size && !(index & (2 * distance - 1)) ? index + distance : -1;
}

/* Likewise, but the parent comes first. */
static inline int tree_next_neighbour(const struct shrink *shrink, int previous) {
  if (previous == shrink->index && previous > 0)
    return tree_parent(previous);
  return tree_next_child(shrink, previous < shrink->index ? shrink->index : previous);
}

/* Whether the rank has left the old communicator for the one of this ballot. */
static inline bool tree_left_after_commit(const struct shrink *shrink, int index) {
  return shrink->shared->table.peers[shrink->survivors[index]].successor == shrink->ballot;
}

/* Whether the rank has no further say in this ballot. */
static inline bool tree_has_dropped_out(const struct shrink *shrink, int index) {
  const struct comm_shared *shared = shrink->shared;
  int rank = shrink->survivors[index];
  return !tree_left_after_commit(shrink, index) &&
         (detector_is_dead(shared, rank) ||
          peer_status_is_final(shared->table.peers[rank].status) ||
          shared->shrinks->peers[rank].abandoned == shrink->ballot);
}

/* The nearest ancestor that is not gone; or -1. */
static inline int tree_live_ancestor(const struct shrink *shrink, int index) {
  while (index > 0)
    if (!tree_has_dropped_out(shrink, index = tree_parent(index)))
      return index;
  return -1;
}

/* Where this rank's vote goes: to its nearest living ancestor, or else to the first living
 * survivor, which coordinates. That may be this rank. */
static inline int tree_live_parent(const struct shrink *shrink) {
  int index = tree_live_ancestor(shrink, shrink->index);
  if (index >= 0)
    return index;
  for (index = 0; index < shrink->index && tree_has_dropped_out(shrink, index); index++) {
  }
  return index;
}

#endif
