#include "collectives/topology.h"

#include <stdlib.h>

/* Islands are numbered in the order of their first ranks, which `firsts` has room for. */
static void island_per_host(struct layout *layout, const uint64_t *hosts, int *firsts) {
  for (int rank = 0; rank < layout->size; rank++) {
    int island = layout->islands - 1;
    while (island >= 0 && hosts[firsts[island]] != hosts[rank])
      island--;
    if (island < 0)
      firsts[island = layout->islands++] = rank;
    layout->island_of[rank] = island;
  }
}

/* Launchers give neighbouring ranks neighbouring cores, so these tend to share a NUMA node. */
static void cut_host(struct layout *layout) {
  int size = layout->size;
  layout->islands = size <= FEW_RANKS ? size : (size + FEW_RANKS - 1) / FEW_RANKS;
  for (int rank = 0; rank < size; rank++)
    layout->island_of[rank] = rank * layout->islands / size;
}

static void sort_members(struct layout *layout) {
  int *starts = layout->starts;
  for (int rank = 0; rank < layout->size; rank++)
    if (++starts[layout->island_of[rank]] > layout->largest_island)
      layout->largest_island++;
  for (int island = 1; island <= layout->islands; island++)
    starts[island] += starts[island - 1];
  for (int rank = layout->size; rank-- > 0;)
    layout->members[--starts[layout->island_of[rank]]] = rank;
}

bool layout_init(struct layout *layout, int size, const uint64_t *hosts, double crowding) {
  size_t length = (size_t)size;
  int *arrays = calloc(3 * length + 1, sizeof *arrays);
  if (!arrays)
    return false;
  *layout = (struct layout){.size = size,
                            .crowding = crowding,
                            .members = arrays,
                            .island_of = arrays + length,
                            .starts = arrays + 2 * length};
  island_per_host(layout, hosts, layout->members);
  layout->networked = layout->islands > 1;
  if (!layout->networked)
    cut_host(layout);
  sort_members(layout);
  return true;
}

void layout_free(struct layout *layout) {
  free(layout->members);
}
