/* Bruck's algorithm: each leader packs its subgroup's blocks, and then doubles its pack with the
 * pack of the leader at distance 1, 2, 4, ... It takes log h hops, but has small chunks and two
 * further copies, which suits small blocks on many ranks. */
#include "collectives/subgroups.h"

/* The rank whose chunk is the n-th in this rank's pack. A pack begins with its own subgroup. */
static int rank_at(const struct call *call, int n) {
  const struct topology *topology = call->topology;
  return topology->members[(topology->starts[own_subgroup(call)] + n) % call->size];
}

/* How many elements the members at these indexes have. */
static size_t length_of_members(const struct call *call, int start, int end, size_t index) {
  size_t length = 0;
  for (int i = start; i < end; i++)
    length += output_chunk(call, call->topology->members[i], index).count;
  return length;
}

/* How many elements the first `subgroups` subgroups have in this rank's pack. */
static size_t length_of(const struct call *call, int subgroups, size_t index) {
  size_t length = 0;
  for (int i = 0; i < subgroups; i++) {
    const int *start = &call->topology->starts[subgroup_after(call, own_subgroup(call), i)];
    length += length_of_members(call, start[0], start[1], index);
  }
  return length;
}

/* Each group is led by its first member. That rank packs the group's chunks and passes them up. */
static void pack_subgroup(struct plan *plan, const struct call *call, struct span pack,
                          size_t index) {
  struct tier tiers[MAX_LEVELS];
  int tier = subgroup_tiers(call, rank_at(call, 0), tiers) - 1;
  struct span packed = input_chunk(call, 0, index);
  if (tiers[tier].leader == call->rank) {
    plan_copy(plan, packed, span_part(call, pack, 0, packed.count));
    packed = span_part(call, pack, 0, packed.count);
  }
  for (; tier >= 0 && tiers[tier].leader == call->rank; tier--) {
    const struct ranks *children = &tiers[tier].children;
    for (int i = 1; i < children->count; i++) {
      struct span chunk = output_chunk(call, rank_in(children, i), index);
      size_t length = children->starts ? length_of_members(call, children->starts[i],
                                                           children->starts[i + 1], index)
                                       : chunk.count;
      if (children->starts || !chunk.absent)
        plan_receive(plan, rank_in(children, i), span_part(call, pack, packed.count, length));
      packed.count += (uint32_t)length;
    }
  }
  if (tier >= 0)
    plan_send(plan, only(tiers[tier].leader), packed);
}

static void exchange_packs(struct plan *plan, const struct call *call, struct span pack,
                           size_t index) {
  size_t length = length_of(call, 1, index);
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
  pack_subgroup(plan, call, pack, round);
  if (call->rank == leader)
    exchange_packs(plan, call, pack, round);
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
