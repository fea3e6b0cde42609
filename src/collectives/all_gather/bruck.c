/* Bruck's algorithm: each leader packs its subgroup's blocks, and then doubles its pack with the
 * pack of the leader at distance 1, 2, 4, ... It takes log h hops, but has small chunks and two
 * further copies, which suits small blocks on many ranks. */
#include "collectives/subgroups.h"

/* The rank whose chunk is the n-th in this rank's pack. A pack begins with its own subgroup. */
static int rank_at(const struct call *call, int n) {
  const struct topology *topology = call->topology;
  return topology->members[(topology->starts[own_subgroup(call)] + n) % call->size];
}

/* How many elements the first `subgroups` subgroups have in this rank's pack. */
static size_t length_of(const struct call *call, int subgroups, size_t index) {
  size_t length = 0;
  for (int i = 0; i < subgroups; i++) {
    struct ranks members = subgroup_ranks(call, subgroup_after(call, own_subgroup(call), i));
    for (int j = 0; j < members.count; j++)
      length += output_chunk(call, members.list[j], index).count;
  }
  return length;
}

static void fill(struct plan *plan, const struct call *call, struct span pack, size_t index) {
  size_t length = 0;
  for (int n = 0; n < subgroup_ranks(call, own_subgroup(call)).count; n++) {
    struct span chunk = output_chunk(call, rank_at(call, n), index);
    struct span part = span_part(call, pack, length, chunk.count);
    if (n == 0)
      plan_copy(plan, input_chunk(call, 0, index), part);
    else if (!chunk.absent)
      plan_receive(plan, rank_at(call, n), part);
    length += chunk.count;
  }
  int subgroups = call->topology->subgroups;
  for (int distance = 1; distance < subgroups; distance *= 2) {
    int moving = 2 * distance < subgroups ? distance : subgroups - distance;
    size_t longer = length_of(call, distance + moving, index);
    plan_send(plan, only(leader_after(call, -distance, 0)),
              span_part(call, pack, 0, length_of(call, moving, index)));
    plan_receive(plan, leader_after(call, distance, 0),
                 span_part(call, pack, length, longer - length));
    length = longer;
  }
}

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  struct span whole = {.count = (uint32_t)length_of(call, call->topology->subgroups, round)};
  struct span pack = plan_scratch(plan, SCRATCH_PACK, whole, false);
  int leader = rank_at(call, 0);
  if (call->rank == leader)
    fill(plan, call, pack, round);
  else
    plan_send(plan, only(leader), input_chunk(call, 0, round));
  subgroup_broadcast(plan, call, leader, pack);
  size_t length = 0;
  for (int n = 0; n < call->size; n++) {
    struct span chunk = output_chunk(call, rank_at(call, n), round);
    plan_copy(plan, span_part(call, pack, length, chunk.count), chunk);
    length += chunk.count;
  }
  return has_chunk_after(call, round);
}

static struct cost_terms cost(const struct topology *topology, double bytes) {
  return packed_cost(topology, bytes, log2_up(topology->subgroups), 2 * topology->size);
}

const struct algorithm all_gather_bruck = {.name = "bruck",
                                           .plan = plan_round,
                                           .cost = cost,
                                           .local_cost = subgroup_round_trip_cost,
                                           .chunks_in_flight = 2,
                                           .packs = true};
