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

void subgroup_share(struct plan *plan, const struct call *call, int source, struct span span) {
  if (call->rank == source)
    plan_send(plan, subgroup_ranks(call, own_subgroup(call)), span);
  else
    plan_receive(plan, source, span);
}

void subgroups_exchange(struct plan *plan, const struct call *call, int rail,
                        core_exchange *exchange, struct span partial, struct span result) {
  int own = own_subgroup(call);
  int core = core_subgroups(call->topology);
  if (own >= core) {
    plan_send(plan, only(subgroup_member(call, own - core, rail)), partial);
    plan_receive(plan, subgroup_member(call, own - core, rail), result);
  } else if (own + core < call->topology->subgroups) {
    int extra = subgroup_member(call, own + core, rail);
    struct span sum = plan_scratch(plan, SCRATCH_RESULT, partial, true);
    plan_reduce(plan, both(call->rank, extra), partial, sum);
    exchange(plan, call, rail, sum, result);
    plan_send(plan, only(extra), result);
  } else {
    exchange(plan, call, rail, partial, result);
  }
}

static void double_up(struct plan *plan, const struct call *call, int rail, struct span partial,
                      struct span result) {
  int core = core_subgroups(call->topology);
  struct span scratch = plan_scratch(plan, SCRATCH_RESULT, partial, true);
  for (int distance = 1; distance < core; distance *= 2) {
    int partner = subgroup_member(call, own_subgroup(call) ^ distance, rail);
    plan_send(plan, only(partner), partial);
    plan_reduce(plan, both(call->rank, partner), partial, 2 * distance < core ? scratch : result);
    partial = scratch;
  }
}

void subgroups_all_reduce(struct plan *plan, const struct call *call, struct span input,
                          struct span result) {
  int leader = leader_after(call, 0, 0);
  if (call->rank == leader)
    subgroups_exchange(plan, call, 0, double_up, subgroup_reduce(plan, call, input), result);
  else
    subgroup_contribute(plan, leader, input);
  subgroup_share(plan, call, leader, result);
}

void subgroups_spread_tree(struct plan *plan, const struct call *call, int root, struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int place = subgroup_place(call, root);
    int reach = tree_reach(call->topology->subgroups, place);
    if (place > 0)
      plan_receive(plan, leader_after(call, -reach, root), span);
    for (int distance = reach / 2; distance > 0; distance /= 2)
      if (place + distance < call->topology->subgroups)
        plan_send(plan, only(leader_after(call, distance, root)), span);
  }
  subgroup_share(plan, call, leader, span);
}

void subgroups_spread_chain(struct plan *plan, const struct call *call, int root,
                            struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int place = subgroup_place(call, root);
    if (place > 0)
      plan_receive(plan, leader_after(call, -1, root), span);
    if (place < call->topology->subgroups - 1)
      plan_send(plan, only(leader_after(call, 1, root)), span);
  }
  subgroup_share(plan, call, leader, span);
}

/* ---- Loads ---- */

static struct load leader_load(const struct topology *topology, double bytes, double gathers,
                               double shares) {
  double others = topology->largest_subgroup - 1;
  if (others == 0)
    return (struct load){0};
  return (struct load){.hops = gathers + shares,
                       .transfers = (gathers + shares) * others,
                       .block_bytes = bytes,
                       .blocks_moved = gathers * others + shares,
                       .busy_ranks = 2.0 * topology->subgroups};
}

struct load subgroup_gather_load(const struct topology *topology, double bytes) {
  return leader_load(topology, bytes, 1, 0);
}

struct load subgroup_share_load(const struct topology *topology, double bytes) {
  return leader_load(topology, bytes, 0, 1);
}

struct load subgroup_round_trip_load(const struct topology *topology, double bytes) {
  return leader_load(topology, bytes, 1, 1);
}

struct load subgroups_all_reduce_load(const struct topology *topology, double bytes) {
  int exchanges = log2_down(topology->subgroups);
  int extras = log2_up(topology->subgroups) - exchanges;
  double transfers = 2 * exchanges + 4 * extras;
  return (struct load){.hops = exchanges + 2 * extras,
                       .hops_for_each_chunk = true,
                       .transfers = transfers,
                       .block_bytes = bytes,
                       .blocks_moved = transfers,
                       .busy_ranks = topology->subgroups};
}

struct load subgroups_tree_load(const struct topology *topology, double bytes) {
  double levels = log2_up(topology->subgroups);
  return (struct load){.hops = levels,
                       .transfers = levels,
                       .block_bytes = bytes,
                       .blocks_moved = levels,
                       .is_one_way = true,
                       .busy_ranks = 2 * (topology->subgroups - 1) / levels};
}

struct load subgroups_chain_load(const struct topology *topology, double bytes) {
  /* The first chunk must pass every island before the last can begin. */
  double links = topology->subgroups - 1;
  double chunk_bytes = (double)cost_chunk_bytes(topology);
  double moved = 2 + (links - 1) * (bytes > chunk_bytes ? chunk_bytes / bytes : 1);
  return (struct load){.hops = links,
                       .transfers = moved,
                       .block_bytes = bytes,
                       .blocks_moved = moved,
                       .busy_ranks = links};
}
