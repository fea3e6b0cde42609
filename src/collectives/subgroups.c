#include "collectives/subgroups.h"

struct span subgroup_reduce(struct plan *plan, const struct call *call, struct span input) {
  struct ranks members = subgroup_ranks(call, own_subgroup(call));
  if (members.count == 1)
    return plan_accumulator_operand(plan, input);
  struct span partial = plan_scratch(plan, SCRATCH_RESULT, input, true);
  plan_reduce(plan, members, plan_operand(plan, input), partial);
  return partial;
}

void subgroup_contribute(struct plan *plan, int reducer, struct span input) {
  plan_send(plan, only(reducer), plan_operand(plan, input));
}

void subgroup_broadcast(struct plan *plan, const struct call *call, int source, struct span span) {
  if (call->rank == source)
    plan_send(plan, subgroup_ranks(call, own_subgroup(call)), span);
  else
    plan_receive(plan, source, span);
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
  if (call->rank == leader)
    subgroups_exchange(plan, call, 0, recursive_doubling, subgroup_reduce(plan, call, input),
                       result);
  else
    subgroup_contribute(plan, leader, input);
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

static struct cost_terms leader_cost(const struct topology *topology, double bytes, double gathers,
                                     double broadcasts) {
  double others = topology->largest_subgroup - 1;
  if (others == 0)
    return (struct cost_terms){0};
  return (struct cost_terms){.hops = gathers + broadcasts,
                             .transfers = (gathers + broadcasts) * others,
                             .block_bytes = bytes,
                             .blocks_moved = gathers * others + broadcasts,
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

struct cost_terms subgroups_tree_cost(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->subgroups);
  return (struct cost_terms){.hops = levels,
                             .transfers = levels,
                             .block_bytes = bytes,
                             .blocks_moved = levels,
                             .is_one_way = true,
                             .busy_ranks = 2 * (topology->subgroups - 1) / levels};
}

struct cost_terms subgroups_chain_cost(const struct topology *topology, double bytes) {
  /* The pipeline is full only once the first chunk has passed through every subgroup. */
  double links = topology->subgroups - 1;
  double chunk_bytes = (double)cost_chunk_bytes(topology);
  double moved = 2 + (links - 1) * (bytes > chunk_bytes ? chunk_bytes / bytes : 1);
  return (struct cost_terms){.hops = links,
                             .transfers = moved,
                             .block_bytes = bytes,
                             .blocks_moved = moved,
                             .busy_ranks = links};
}
