/* Passages of the two-level algorithms. One rank of each island, its leader, deals with the others.
 */
#ifndef ECCL_COLLECTIVES_SUBGROUPS_H
#define ECCL_COLLECTIVES_SUBGROUPS_H

#include "collectives/patterns.h"

/* The root leads its own island. */
static inline int leader_of(const struct call *call, int island, int root) {
  return call->layout->island_of[root] == island ? root : island_member(call, island, 0);
}

/* Islands counted from the root's. */
static inline int island_place(const struct call *call, int root) {
  return island_after(call, own_island(call), -call->layout->island_of[root]);
}

/* The leader of the island `distance` places after this rank's. */
static inline int leader_after(const struct call *call, int distance, int root) {
  return leader_of(call, island_after(call, own_island(call), distance), root);
}

/* One member reduces the island's `input` to a wide partial result; the others contribute to it. */
struct span island_reduce(struct plan *plan, const struct call *call, struct span input);
void island_contribute(struct plan *plan, int reducer, struct span input);
/* Every member gets what `source` has in the span. */
void island_share(struct plan *plan, const struct call *call, int source, struct span span);

/* The islands up to the last power of two. */
static inline int core_islands(const struct layout *layout) {
  return 1 << log2_down(layout->islands);
}

/* Turns the partial results of a track's carriers in the core into the result at each. */
typedef void core_exchange(struct plan *plan, const struct call *call, int track,
                           struct span partial, struct span result);
/* Likewise for all islands: one outside the core hands its part to a partner first and gets the
 * result last. */
void islands_exchange(struct plan *plan, const struct call *call, int track,
                      core_exchange *exchange, struct span partial, struct span result);

/* The leaders reduce by recursive doubling, and all ranks get the result. */
void islands_all_reduce(struct plan *plan, const struct call *call, struct span input,
                        struct span result);
/* All ranks get what `root` has in the span: down a binomial tree of leaders, or along a chain. */
void islands_spread_tree(struct plan *plan, const struct call *call, int root, struct span span);
void islands_spread_chain(struct plan *plan, const struct call *call, int root, struct span span);

/* Within an island: the leader takes from all, gives to all, or both. */
load_function island_gather_load, island_share_load, island_round_trip_load;
/* Between the leaders. */
load_function islands_all_reduce_load, islands_tree_load, islands_chain_load;

#endif
