/* Recursive doubling: the leaders of subgroups at distance 1, 2, 4, ... exchange partial results.
 * The whole buffer makes log h hops, which suits small messages on many ranks. */
#include "collectives/subgroups.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  subgroups_all_reduce(plan, call, input_chunk(call, 0, round), output_chunk(call, 0, round));
  return has_chunk_after(call, round);
}

const struct algorithm all_reduce_doubling = {.name = "doubling",
                                              .plan = plan_round,
                                              .cost = subgroups_all_reduce_cost,
                                              .local_cost = subgroup_round_trip_cost,
                                              .chunks_in_flight = 2,
                                              .sends_partials = true,
                                              .reorders = true,
                                              .overwrites_sent_input = true};
