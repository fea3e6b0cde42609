#include "collectives/rails.h"

/* This rank's place in a rail's tree. Bit i is set if the leader changes between tier i and the
 * next on the way down to this rank. So it is 0 for the rail's leader, and a rank's value is its
 * parent's with one higher bit. */
static uint32_t place_in_tree(const struct call *call, int leader) {
  struct tier tiers[MAX_LEVELS];
  int count = subgroup_tiers(call, leader, tiers);
  uint32_t place = 0;
  for (int i = 0; i < count; i++)
    place |= (uint32_t)(tiers[i].leader != (i + 1 < count ? tiers[i + 1].leader : call->rank)) << i;
  return place;
}

/* Sorts the rails by their keys, and keeps the order of those with equal keys. */
static void sort_rails(const uint32_t *keys, int count, int *order) {
  for (int rail = 0; rail < count; rail++) {
    int i = rail;
    for (; i > 0 && keys[order[i - 1]] > keys[rail]; i--)
      order[i] = order[i - 1];
    order[i] = rail;
  }
}

/* On the way up, a rank first does the rails in which it is lowest in the tree, because those need
 * the least from others. On the way down it starts with those in which it is highest. Sorting by
 * the whole place also makes a parent and its child take their common rails in the same order, as
 * their channel requires. */
void rails_plan(struct plan *plan, const struct call *call, const struct rail *rails, int count,
                rail_planner *lead, const void *argument) {
  uint32_t places[MAX_RAILS] = {0};
  uint32_t reversed[MAX_RAILS] = {0};
  int order[MAX_RAILS];
  for (int i = 0; i < count; i++)
    reversed[i] = ~(places[i] = place_in_tree(call, rails[i].leader));
  sort_rails(reversed, count, order);
  for (int i = 0; i < count; i++) {
    const struct rail *rail = &rails[order[i]];
    struct span partial = subgroup_reduce(plan, call, rail->leader, rail->input);
    if (rail->leader == call->rank) {
      lead(plan, call, rail, partial, argument);
      subgroup_broadcast(plan, call, rail->leader, rail->result);
    }
  }
  sort_rails(places, count, order);
  for (int i = 0; i < count; i++)
    if (rails[order[i]].leader != call->rank)
      subgroup_broadcast(plan, call, rails[order[i]].leader, rails[order[i]].result);
}

bool rails_plan_round(struct plan *plan, const struct call *call, size_t round, rail_planner *lead,
                      bool broadcasts) {
  struct rail rails[MAX_RAILS];
  int count = rails_of(call->topology);
  size_t first = round * (size_t)count;
  for (int i = 0; i < count; i++)
    rails[i] = (struct rail){i, rail_leader_of(call, i), input_chunk(call, 0, first + (size_t)i),
                             broadcasts ? output_chunk(call, 0, first + (size_t)i) : ABSENT_SPAN};
  rails_plan(plan, call, rails, count, lead, &first);
  return has_chunk_after(call, first + (size_t)count - 1);
}

double rails_busy_leaders(const struct topology *topology, double bytes) {
  double most = (double)rail_leaders_of(topology);
  double chunks = bytes / (double)cost_chunk_bytes(topology);
  if (chunks < 1)
    return 1;
  return chunks < most ? chunks : most;
}

struct cost_terms rails_local_cost(const struct topology *topology, double bytes) {
  double rail_leaders = rails_busy_leaders(topology, bytes);
  double others = subgroup_reads(topology, rail_leaders);
  if (others == 0)
    return (struct cost_terms){0};
  return (struct cost_terms){.hops = 2 * topology_levels_in_subgroup(topology),
                             .transfers = 2 * (others + rail_leaders - 1),
                             .block_bytes = bytes / rail_leaders,
                             .blocks_moved = others + 2 * (rail_leaders - 1),
                             .busy_ranks = (rail_leaders < others ? rail_leaders + 1 : others + 1) *
                                           topology->subgroups};
}
