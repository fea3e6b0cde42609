/* The binomial tree over a shrink's survivors, by place, and how it closes up around ranks that are
 * gone. Called with the library lock. */
#ifndef ECCL_COMM_AGREEMENT_TREE_H
#define ECCL_COMM_AGREEMENT_TREE_H

#include "comm/agreement/state.h"
#include "fault/detector.h"

/* For any place but 0. */
static inline int tree_parent(int place) {
  return place & (place - 1);
}

static inline bool tree_is_ancestor(int ancestor, int place) {
  return place > ancestor && (!ancestor || place - ancestor < (ancestor & -ancestor));
}

/* This rank's child after the one at `previous`, which starts as its own place; or -1. */
static inline int tree_next_child(const struct shrink *shrink, int previous) {
  int place = shrink->place;
  int distance = previous == place ? 1 : 2 * (previous - place);
  return place + distance < shrink->size && !(place & (2 * distance - 1)) ? place + distance : -1;
}

/* Likewise, but the parent comes first. */
static inline int tree_next_neighbour(const struct shrink *shrink, int previous) {
  if (previous == shrink->place && previous > 0)
    return tree_parent(previous);
  return tree_next_child(shrink, previous < shrink->place ? shrink->place : previous);
}

/* Whether the rank has left the old communicator for the one of this ballot. */
static inline bool tree_left_after_commit(const struct shrink *shrink, int place) {
  return shrink->shared->table.peers[shrink->survivors[place]].successor == shrink->ballot;
}

/* Whether the rank has no further say in this ballot. */
static inline bool tree_is_gone(const struct shrink *shrink, int place) {
  const struct comm_shared *shared = shrink->shared;
  int rank = shrink->survivors[place];
  return !tree_left_after_commit(shrink, place) &&
         (detector_is_dead(shared, rank) ||
          peer_status_is_final(shared->table.peers[rank].status) ||
          shared->shrinks->peers[rank].withdrew == shrink->ballot);
}

/* The nearest ancestor that is not gone; or -1. */
static inline int tree_living_ancestor(const struct shrink *shrink, int place) {
  while (place > 0)
    if (!tree_is_gone(shrink, place = tree_parent(place)))
      return place;
  return -1;
}

/* Where this rank's vote goes: to its nearest living ancestor, or else to the first living
 * survivor, which coordinates. That may be this rank. */
static inline int tree_living_parent(const struct shrink *shrink) {
  int place = tree_living_ancestor(shrink, shrink->place);
  if (place >= 0)
    return place;
  for (place = 0; place < shrink->place && tree_is_gone(shrink, place); place++) {
  }
  return place;
}

#endif
