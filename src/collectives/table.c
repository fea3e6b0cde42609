#include "collectives/algorithm.h"

extern const struct algorithm all_reduce_direct, all_reduce_star, all_reduce_doubling,
    all_reduce_two_phase, all_reduce_ring, all_reduce_ordered, all_reduce_halving;
extern const struct algorithm reduce_direct, reduce_tree, reduce_two_phase, reduce_chain;
extern const struct algorithm broadcast_direct, broadcast_tree, broadcast_chain;
extern const struct algorithm all_gather_direct, all_gather_bruck, all_gather_ring;
extern const struct algorithm reduce_scatter_direct, reduce_scatter_doubling, reduce_scatter_ring,
    reduce_scatter_ordered;
extern const struct algorithm all_to_all_direct, all_to_all_bruck, all_to_all_pairwise;
extern const struct algorithm gather_direct, gather_tree, scatter_direct, scatter_tree;
extern const struct algorithm barrier_direct, barrier_dissemination;
extern const struct algorithm scan_direct, scan_doubling, scan_chain;

#define ALGORITHMS(...) ((const struct algorithm *const[]){__VA_ARGS__, NULL})

const struct algorithm *const *const algorithm_table[COLLECTIVES] = {
    [COLLECTIVE_ALL_REDUCE] = ALGORITHMS(&all_reduce_direct, &all_reduce_star, &all_reduce_doubling,
                                         &all_reduce_two_phase, &all_reduce_ring,
                                         &all_reduce_ordered, &all_reduce_halving),
    [COLLECTIVE_REDUCE] =
        ALGORITHMS(&reduce_direct, &reduce_tree, &reduce_two_phase, &reduce_chain),
    [COLLECTIVE_BROADCAST] = ALGORITHMS(&broadcast_direct, &broadcast_tree, &broadcast_chain),
    [COLLECTIVE_ALL_GATHER] = ALGORITHMS(&all_gather_direct, &all_gather_bruck, &all_gather_ring),
    [COLLECTIVE_ALL_GATHER_V] = ALGORITHMS(&all_gather_direct, &all_gather_bruck, &all_gather_ring),
    [COLLECTIVE_REDUCE_SCATTER] = ALGORITHMS(&reduce_scatter_direct, &reduce_scatter_doubling,
                                             &reduce_scatter_ring, &reduce_scatter_ordered),
    [COLLECTIVE_REDUCE_SCATTER_V] = ALGORITHMS(&reduce_scatter_direct, &reduce_scatter_doubling,
                                               &reduce_scatter_ring, &reduce_scatter_ordered),
    [COLLECTIVE_ALL_TO_ALL] =
        ALGORITHMS(&all_to_all_direct, &all_to_all_bruck, &all_to_all_pairwise),
    [COLLECTIVE_ALL_TO_ALL_V] = ALGORITHMS(&all_to_all_direct, &all_to_all_pairwise),
    [COLLECTIVE_GATHER] = ALGORITHMS(&gather_direct, &gather_tree),
    [COLLECTIVE_SCATTER] = ALGORITHMS(&scatter_direct, &scatter_tree),
    [COLLECTIVE_GATHER_V] = ALGORITHMS(&gather_direct),
    [COLLECTIVE_SCATTER_V] = ALGORITHMS(&scatter_direct),
    [COLLECTIVE_BARRIER] = ALGORITHMS(&barrier_direct, &barrier_dissemination),
    [COLLECTIVE_SCAN] = ALGORITHMS(&scan_direct, &scan_doubling, &scan_chain),
    [COLLECTIVE_EXSCAN] = ALGORITHMS(&scan_direct, &scan_doubling, &scan_chain),
};
