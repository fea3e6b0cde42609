/* The binomial tree over the indexes of a shrink's survivors, and how votes find their way round
 * ranks that have dropped out. Called by the rest of comm/agreement/ with the library lock. It has
 * no state of its own. */
#ifndef ECCL_COMM_AGREEMENT_TREE_H
#define ECCL_COMM_AGREEMENT_TREE_H

#include "comm/agreement/state.h"

/* `index` must not be 0. */
static inline int tree_parent(int index) {
  return index & (index - 1);
}

static inline bool tree_is_ancestor(int ancestor, int index) {
  return index > ancestor && (!ancestor || index - ancestor < (ancestor & -ancestor));
}

/* Iterates over this rank's children. Start with this rank's own index; -1 ends the iteration. */
static inline int tree_next_child(const struct shrink *shrink, int previous) {
  int index = shrink->index;
  int distance = previous == index ? 1 : 2 * (previous - index);
  return index + distance < shrink->size && !(index & (2 * distance - 1)) ? index + distance : -1;
}

/* Likewise over the parent and then the children. */
static inline int tree_next_neighbour(const struct shrink *shrink, int previous) {
  if (previous == shrink->index && previous > 0)
    return tree_parent(previous);
  return tree_next_child(shrink, previous < shrink->index ? shrink->index : previous);
}

/* Whether the survivor has closed the old communicator, naming this ballot as its successor. */
static inline bool tree_left_after_commit(const struct shrink *shrink, int index) {
  return shrink->shared->table.peers[shrink->survivors[index]].successor == shrink->ballot;
}

/* Whether the survivor has died, has left without committing, or has abandoned this ballot. The
 * other survivors are called live. */
static inline bool tree_has_dropped_out(const struct shrink *shrink, int index) {
  const struct comm_shared *shared = shrink->shared;
  int rank = shrink->survivors[index];
  return !tree_left_after_commit(shrink, index) &&
         (shrink_rank_has_ended(shared, rank) ||
          shared->shrinks->peers[rank].abandoned == shrink->ballot);
}

/* Returns -1 if no ancestor is live. */
static inline int tree_live_ancestor(const struct shrink *shrink, int index) {
  while (index > 0)
    if (!tree_has_dropped_out(shrink, index = tree_parent(index)))
      return index;
  return -1;
}

/* Where this rank's vote goes: to its nearest live ancestor, or else to the first live survivor,
 * which is the backup coordinator. That may be this rank itself. */
static inline int tree_live_parent(const struct shrink *shrink) {
  int index = tree_live_ancestor(shrink, shrink->index);
  if (index >= 0)
    return index;
  for (index = 0; index < shrink->index && tree_has_dropped_out(shrink, index); index++) {
  }
  return index;
}

#endif
