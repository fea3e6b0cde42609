#include "collectives/subgroups.h"

int subgroup_tiers(const struct call *call, int leader, struct tier tiers[MAX_LEVELS]) {
  const struct topology *topology = call->topology;
  const int *members = topology->members;
  const struct level *level = &topology->hierarchy.levels[topology->subgroup_level];
  int last = topology_levels_in_subgroup(topology) - 1;
  int index = topology->index_of[leader];
  for (struct tier *tier = tiers;; tier++, level++) {
    const int *start = &level->starts[level->group_of[call->rank]];
    tier->leader = members[index];
    if (tier == &tiers[last]) {
      tier->children = (struct ranks){.list = members + start[0], .count = start[1] - start[0]};
      return last + 1;
    }
    const int *child_of = level[1].group_of;
    int first = child_of[members[start[0]]];
    tier->children = (struct ranks){members, index, .starts = &level[1].starts[first],
                                    .count = child_of[members[start[1] - 1]] + 1 - first};
    index = index_in_group(&tier->children, child_of[call->rank] - first);
  }
}

struct span subgroup_reduce(struct plan *plan, const struct call *call, int leader,
                            struct span input) {
  struct tier tiers[MAX_LEVELS];
  const struct tier *tier = &tiers[subgroup_tiers(call, leader, tiers) - 1];
  bool is_alone = tier->children.count == 1;
  struct span partial =
      is_alone ? plan_accumulator_operand(plan, input) : plan_operand(plan, input);
  for (; tier->leader == call->rank; tier--) {
    if (tier->children.count > 1) {
      struct span sum = plan_scratch(plan, SCRATCH_RESULT, input, true);
      plan_reduce(plan, tier->children, partial, sum);
      partial = sum;
    }
    if (tier == tiers)
      return partial;
  }
  plan_send(plan, only(tier->leader), partial);
  return partial;
}

/* The distant groups are served first, since they have further to pass it on. */
void subgroup_broadcast(struct plan *plan, const struct call *call, int source, struct span span) {
  struct tier tiers[MAX_LEVELS];
  int count = subgroup_tiers(call, source, tiers);
  for (int i = 0; i < count; i++) {
    if (tiers[i].leader == call->rank)
      plan_send(plan, tiers[i].children, span);
    else if (i + 1 == count || tiers[i + 1].leader == call->rank)
      plan_receive(plan, tiers[i].leader, span);
  }
}

void subgroups_exchange(struct plan *plan, const struct call *call, int rail,
                        power_of_two_exchange *exchange, struct span partial, struct span result) {
  int own = own_subgroup(call);
  int power_of_two = power_of_two_subgroups(call->topology);
  if (own >= power_of_two) {
    plan_send(plan, only(subgroup_member(call, own - power_of_two, rail)), partial);
    plan_receive(plan, subgroup_member(call, own - power_of_two, rail), result);
  } else if (own + power_of_two < call->topology->subgroups) {
    int extra = subgroup_member(call, own + power_of_two, rail);
    struct span sum = plan_scratch(plan, SCRATCH_RESULT, partial, true);
    plan_reduce(plan, both(call->rank, extra), partial, sum);
    exchange(plan, call, rail, sum, result);
    plan_send(plan, only(extra), result);
  } else {
    exchange(plan, call, rail, partial, result);
  }
}

static void recursive_doubling(struct plan *plan, const struct call *call, int rail,
                               struct span partial, struct span result) {
  int power_of_two = power_of_two_subgroups(call->topology);
  struct span scratch = plan_scratch(plan, SCRATCH_RESULT, partial, true);
  for (int distance = 1; distance < power_of_two; distance *= 2) {
    int peer = subgroup_member(call, own_subgroup(call) ^ distance, rail);
    plan_send(plan, only(peer), partial);
    plan_reduce(plan, both(call->rank, peer), partial,
                2 * distance < power_of_two ? scratch : result);
    partial = scratch;
  }
}

void subgroups_all_reduce(struct plan *plan, const struct call *call, struct span input,
                          struct span result) {
  int leader = leader_after(call, 0, 0);
  struct span partial = subgroup_reduce(plan, call, leader, input);
  if (call->rank == leader)
    subgroups_exchange(plan, call, 0, recursive_doubling, partial, result);
  subgroup_broadcast(plan, call, leader, result);
}

void subgroups_broadcast_tree(struct plan *plan, const struct call *call, int root,
                              struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int position = subgroup_position(call, root);
    int parent_distance = tree_parent_distance(call->topology->subgroups, position);
    if (position > 0)
      plan_receive(plan, leader_after(call, -parent_distance, root), span);
    for (int distance = parent_distance / 2; distance > 0; distance /= 2)
      if (position + distance < call->topology->subgroups)
        plan_send(plan, only(leader_after(call, distance, root)), span);
  }
  subgroup_broadcast(plan, call, leader, span);
}

void subgroups_broadcast_chain(struct plan *plan, const struct call *call, int root,
                               struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int position = subgroup_position(call, root);
    if (position > 0)
      plan_receive(plan, leader_after(call, -1, root), span);
    if (position < call->topology->subgroups - 1)
      plan_send(plan, only(leader_after(call, 1, root)), span);
  }
  subgroup_broadcast(plan, call, leader, span);
}

/* ---- Costs ---- */

double subgroup_reads(const struct topology *topology, double leaders) {
  const struct hierarchy *hierarchy = &topology->hierarchy;
  double reads = 0;
  double members = 1;
  for (int index = hierarchy->depth - 1; index >= topology->subgroup_level; index--) {
    int fan_in = hierarchy->levels[index].fan_in;
    members *= fan_in;
    reads += (fan_in - 1) * (leaders > members ? leaders / members : 1);
  }
  return reads;
}

static struct cost_terms leader_cost(const struct topology *topology, double bytes, double gathers,
                                     double broadcasts) {
  double others = subgroup_reads(topology, 1);
  double levels = topology_levels_in_subgroup(topology);
  if (others == 0)
    return (struct cost_terms){0};
  return (struct cost_terms){.hops = (gathers + broadcasts) * levels,
                             .transfers = (gathers + broadcasts) * others,
                             .block_bytes = bytes,
                             .blocks_moved = gathers * others + broadcasts * levels,
                             .busy_ranks = 2.0 * topology->subgroups};
}

struct cost_terms subgroup_gather_cost(const struct topology *topology, double bytes) {
  return leader_cost(topology, bytes, 1, 0);
}

struct cost_terms subgroup_broadcast_cost(const struct topology *topology, double bytes) {
  return leader_cost(topology, bytes, 0, 1);
}

struct cost_terms subgroup_round_trip_cost(const struct topology *topology, double bytes) {
  return leader_cost(topology, bytes, 1, 1);
}

struct cost_terms subgroups_all_reduce_cost(const struct topology *topology, double bytes) {
  int exchanges = log2_down(topology->subgroups);
  int extras = log2_up(topology->subgroups) - exchanges;
  double transfers = 2 * exchanges + 4 * extras;
  return (struct cost_terms){.hops = exchanges + 2 * extras,
                             .hops_for_each_chunk = true,
                             .transfers = transfers,
                             .block_bytes = bytes,
                             .blocks_moved = transfers,
                             .busy_ranks = topology->subgroups};
}

static double first_chunk_fraction(const struct topology *topology, double bytes) {
  double chunk_bytes = (double)cost_chunk_bytes(topology);
  return bytes > chunk_bytes ? chunk_bytes / bytes : 1;
}

struct cost_terms subgroups_tree_cost(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->subgroups);
  /* In shared memory a chunk is written and only then read. Further chunks overlap with that. */
  double copied_in_turn = topology->networked ? 0 : first_chunk_fraction(topology, bytes);
  return (struct cost_terms){.hops = levels,
                             .transfers = levels,
                             .block_bytes = bytes,
                             .blocks_moved = levels * (1 + copied_in_turn),
                             .is_one_way = true,
                             .busy_ranks = 2 * (topology->subgroups - 1) / levels};
}

struct cost_terms subgroups_chain_cost(const struct topology *topology, double bytes) {
  /* The pipeline is full only once the first chunk has passed through every subgroup. */
  double links = topology->subgroups - 1;
  double moved = 2 + (links - 1) * first_chunk_fraction(topology, bytes);
  return (struct cost_terms){.hops = links,
                             .transfers = moved,
                             .block_bytes = bytes,
                             .blocks_moved = moved,
                             .busy_ranks = links};
}
