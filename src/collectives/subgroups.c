#include "collectives/subgroups.h"

struct span island_reduce(struct plan *plan, const struct call *call, struct span input) {
  struct ranks members = island_ranks(call, own_island(call));
  if (members.count == 1)
    return plan_wide_operand(plan, input);
  struct span partial = plan_scratch(plan, SCRATCH_RESULT, input, true);
  plan_reduce(plan, members, plan_operand(plan, input), partial);
  return partial;
}

void island_contribute(struct plan *plan, int reducer, struct span input) {
  plan_send(plan, only(reducer), plan_operand(plan, input));
}

void island_share(struct plan *plan, const struct call *call, int source, struct span span) {
  if (call->rank == source)
    plan_send(plan, island_ranks(call, own_island(call)), span);
  else
    plan_receive(plan, source, span);
}

void islands_exchange(struct plan *plan, const struct call *call, int track,
                      core_exchange *exchange, struct span partial, struct span result) {
  int own = own_island(call);
  int core = core_islands(call->layout);
  if (own >= core) {
    plan_send(plan, only(island_member(call, own - core, track)), partial);
    plan_receive(plan, island_member(call, own - core, track), result);
  } else if (own + core < call->layout->islands) {
    int extra = island_member(call, own + core, track);
    struct span sum = plan_scratch(plan, SCRATCH_RESULT, partial, true);
    plan_reduce(plan, both(call->rank, extra), partial, sum);
    exchange(plan, call, track, sum, result);
    plan_send(plan, only(extra), result);
  } else {
    exchange(plan, call, track, partial, result);
  }
}

static void double_up(struct plan *plan, const struct call *call, int track, struct span partial,
                      struct span result) {
  int core = core_islands(call->layout);
  struct span scratch = plan_scratch(plan, SCRATCH_RESULT, partial, true);
  for (int distance = 1; distance < core; distance *= 2) {
    int partner = island_member(call, own_island(call) ^ distance, track);
    plan_send(plan, only(partner), partial);
    plan_reduce(plan, both(call->rank, partner), partial, 2 * distance < core ? scratch : result);
    partial = scratch;
  }
}

void islands_all_reduce(struct plan *plan, const struct call *call, struct span input,
                        struct span result) {
  int leader = leader_after(call, 0, 0);
  if (call->rank == leader)
    islands_exchange(plan, call, 0, double_up, island_reduce(plan, call, input), result);
  else
    island_contribute(plan, leader, input);
  island_share(plan, call, leader, result);
}

void islands_spread_tree(struct plan *plan, const struct call *call, int root, struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int place = island_place(call, root);
    int reach = tree_reach(call->layout->islands, place);
    if (place > 0)
      plan_receive(plan, leader_after(call, -reach, root), span);
    for (int distance = reach / 2; distance > 0; distance /= 2)
      if (place + distance < call->layout->islands)
        plan_send(plan, only(leader_after(call, distance, root)), span);
  }
  island_share(plan, call, leader, span);
}

void islands_spread_chain(struct plan *plan, const struct call *call, int root, struct span span) {
  int leader = leader_after(call, 0, root);
  if (call->rank == leader) {
    int place = island_place(call, root);
    if (place > 0)
      plan_receive(plan, leader_after(call, -1, root), span);
    if (place < call->layout->islands - 1)
      plan_send(plan, only(leader_after(call, 1, root)), span);
  }
  island_share(plan, call, leader, span);
}

/* ---- Loads ---- */

static struct load leader_load(const struct layout *layout, double bytes, double gathers,
                               double shares) {
  double others = layout->largest_island - 1;
  if (others == 0)
    return (struct load){0};
  return (struct load){.hops = gathers + shares,
                       .transfers = (gathers + shares) * others,
                       .block_bytes = bytes,
                       .blocks_moved = gathers * others + shares,
                       .busy_ranks = 2.0 * layout->islands};
}

struct load island_gather_load(const struct layout *layout, double bytes) {
  return leader_load(layout, bytes, 1, 0);
}

struct load island_share_load(const struct layout *layout, double bytes) {
  return leader_load(layout, bytes, 0, 1);
}

struct load island_round_trip_load(const struct layout *layout, double bytes) {
  return leader_load(layout, bytes, 1, 1);
}

struct load islands_all_reduce_load(const struct layout *layout, double bytes) {
  int exchanges = log2_down(layout->islands);
  int extras = log2_up(layout->islands) - exchanges;
  double transfers = 2 * exchanges + 4 * extras;
  return (struct load){.hops = exchanges + 2 * extras,
                       .hops_for_each_chunk = true,
                       .transfers = transfers,
                       .block_bytes = bytes,
                       .blocks_moved = transfers,
                       .busy_ranks = layout->islands};
}

struct load islands_tree_load(const struct layout *layout, double bytes) {
  double levels = log2_up(layout->islands);
  return (struct load){.hops = levels,
                       .transfers = levels,
                       .block_bytes = bytes,
                       .blocks_moved = levels,
                       .is_one_way = true,
                       .busy_ranks = 2 * (layout->islands - 1) / levels};
}

struct load islands_chain_load(const struct layout *layout, double bytes) {
  /* The first chunk must pass every island before the last can begin. */
  double links = layout->islands - 1;
  double chunk_bytes = (double)cost_chunk_bytes(layout);
  double moved = 2 + (links - 1) * (bytes > chunk_bytes ? chunk_bytes / bytes : 1);
  return (struct load){.hops = links,
                       .transfers = moved,
                       .block_bytes = bytes,
                       .blocks_moved = moved,
                       .busy_ranks = links};
}
