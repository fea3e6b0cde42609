#include "collectives/topology.h"

#include <stdlib.h>

static int greatest_common_divisor(int a, int b) {
  return b ? greatest_common_divisor(b, a % b) : a;
}

/* Steps of this length reach every member once, and spread the first MAX_RAILS of them over the
 * whole subgroup, so that no cache or socket has to do all the leaders' work. */
static int spreading_stride(int members) {
  int stride = (members + MAX_RAILS - 1) / MAX_RAILS;
  while (greatest_common_divisor(stride, members) != 1)
    stride++;
  return stride;
}

/* On a single host with few ranks, each rank is a subgroup of its own. */
static void separate_ranks(struct level *level, int size) {
  *level = (struct level){size, level->starts, level->group_of, .fan_in = 1};
  for (int rank = 0; rank < size; rank++)
    level->starts[rank] = level->group_of[rank] = rank;
  level->starts[size] = size;
}

bool topology_init(struct topology *topology, int size, const struct place *places,
                   double oversubscription, struct link_models links) {
  *topology = (struct topology){.size = size, .oversubscription = oversubscription};
  struct hierarchy *hierarchy = &topology->hierarchy;
  if (!hierarchy_init(hierarchy, size, places) ||
      !(topology->index_of = malloc(2 * (size_t)size * sizeof(int))))
    return false;
  topology->strides = topology->index_of + size;
  topology->networked = hierarchy->levels->groups > 1;
  topology->local_link = links.local;
  topology->link = topology->networked ? links.network : links.local;
  topology->subgroup_level = !topology->networked && hierarchy->depth > 1;
  if (!topology->networked && hierarchy->depth == 1)
    separate_ranks(hierarchy->levels, size);

  const struct level *level = &hierarchy->levels[topology->subgroup_level];
  topology->subgroups = level->groups;
  topology->starts = level->starts;
  topology->subgroup_of = level->group_of;
  topology->members = hierarchy->members;
  for (int subgroup = 0; subgroup < level->groups; subgroup++) {
    int members = level->starts[subgroup + 1] - level->starts[subgroup];
    topology->strides[subgroup] = spreading_stride(members);
    if (members > topology->largest_subgroup)
      topology->largest_subgroup = members;
  }
  for (int i = 0; i < size; i++)
    topology->index_of[hierarchy->members[i]] = i;
  return true;
}

void topology_free(struct topology *topology) {
  hierarchy_free(&topology->hierarchy);
  free(topology->index_of);
}
