#include "collectives/topology.h"

#include <stdlib.h>

/* Subgroups are numbered in the order of their lowest ranks. `firsts` is scratch space for those
 * ranks. */
static void subgroup_per_host(struct topology *topology, const uint64_t *hosts, int *firsts) {
  for (int rank = 0; rank < topology->size; rank++) {
    int subgroup = topology->subgroups - 1;
    while (subgroup >= 0 && hosts[firsts[subgroup]] != hosts[rank])
      subgroup--;
    if (subgroup < 0)
      firsts[subgroup = topology->subgroups++] = rank;
    topology->subgroup_of[rank] = subgroup;
  }
}

/* Subgroups are runs of consecutive ranks. Launchers give those neighbouring cores, so they tend to
 * share a NUMA node. */
static void divide_host(struct topology *topology) {
  int size = topology->size;
  topology->subgroups =
      size <= FLAT_MAX_RANKS ? size : (size + FLAT_MAX_RANKS - 1) / FLAT_MAX_RANKS;
  for (int rank = 0; rank < size; rank++)
    topology->subgroup_of[rank] = rank * topology->subgroups / size;
}

static void sort_members(struct topology *topology) {
  int *starts = topology->starts;
  for (int rank = 0; rank < topology->size; rank++)
    if (++starts[topology->subgroup_of[rank]] > topology->largest_subgroup)
      topology->largest_subgroup++;
  for (int subgroup = 1; subgroup <= topology->subgroups; subgroup++)
    starts[subgroup] += starts[subgroup - 1];
  for (int rank = topology->size; rank-- > 0;)
    topology->members[--starts[topology->subgroup_of[rank]]] = rank;
}

bool topology_init(struct topology *topology, int size, const uint64_t *hosts,
                   double oversubscription, struct link_models links) {
  size_t length = (size_t)size;
  int *arrays = calloc(3 * length + 1, sizeof *arrays);
  if (!arrays)
    return false;
  *topology = (struct topology){.size = size,
                                .oversubscription = oversubscription,
                                .members = arrays,
                                .subgroup_of = arrays + length,
                                .starts = arrays + 2 * length};
  subgroup_per_host(topology, hosts, topology->members);
  topology->networked = topology->subgroups > 1;
  topology->local_link = links.local;
  topology->link = topology->networked ? links.network : links.local;
  if (!topology->networked)
    divide_host(topology);
  sort_members(topology);
  return true;
}

void topology_free(struct topology *topology) {
  free(topology->members);
}
