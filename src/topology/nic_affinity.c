#include "topology/nic_affinity.h"

#ifdef ECCL_HAS_HWLOC

#include "base/loader.h"
#include "base/numbers.h"

#include <hwloc.h>
#include <limits.h>
#include <sched.h>

#define LIBRARY "libhwloc.so.15"
#define FUNCTIONS(X)                                                                               \
  X(hwloc_topology_init)                                                                           \
  X(hwloc_topology_set_io_types_filter)                                                            \
  X(hwloc_topology_load)                                                                           \
  X(hwloc_topology_destroy)                                                                        \
  X(hwloc_get_obj_by_depth)                                                                        \
  X(hwloc_bitmap_alloc)                                                                            \
  X(hwloc_bitmap_free)                                                                             \
  X(hwloc_bitmap_set)                                                                              \
  X(hwloc_bitmap_intersects)

static struct { FUNCTIONS(LOADER_POINTER) } library;

static bool load(void) {
#define ENTRY(function) LOADER_ENTRY(library, function)
  const struct loader_entry functions[] = {FUNCTIONS(ENTRY)};
  struct error error;
  return loader_load(LIBRARY, false, functions, ARRAY_LENGTH(functions), &error) == ecclSuccess;
}

static hwloc_obj_t find_device(hwloc_topology_t topology, const struct nic *nic) {
  if (!nic->is_pci)
    return NULL;
  hwloc_obj_t device = library.hwloc_get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
  for (; device; device = device->next_cousin) {
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    if (pci->domain == nic->domain && pci->bus == nic->bus && pci->dev == nic->device &&
        pci->func == nic->function)
      break;
  }
  return device;
}

/* The depth of the smallest part of the machine that has both the NIC and one of the cores. A
 * greater depth is nearer. */
static int affinity_of(hwloc_topology_t topology, hwloc_const_cpuset_t cores,
                       const struct nic *nic) {
  hwloc_obj_t part = find_device(topology, nic);
  while (part && !(part->cpuset && library.hwloc_bitmap_intersects(part->cpuset, cores)))
    part = part->parent;
  return part ? part->depth : 0;
}

static int keep_nearest(hwloc_topology_t topology, hwloc_cpuset_t cores, struct nic *nics,
                        int count) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return count;
  for (unsigned core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed))
      library.hwloc_bitmap_set(cores, core);
  int kept = 0;
  int best = INT_MIN;
  for (int i = 0; i < count; i++) {
    int affinity = affinity_of(topology, cores, &nics[i]);
    if (affinity > best) {
      best = affinity;
      kept = 0;
    }
    if (affinity == best)
      nics[kept++] = nics[i];
  }
  return kept;
}

int nic_affinity_keep_nearest(struct nic *nics, int count) {
  hwloc_topology_t topology = NULL;
  if (!load() || library.hwloc_topology_init(&topology) != 0)
    return count;
  library.hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_cpuset_t cores = library.hwloc_bitmap_alloc();
  if (cores && library.hwloc_topology_load(topology) == 0)
    count = keep_nearest(topology, cores, nics, count);
  library.hwloc_bitmap_free(cores);
  library.hwloc_topology_destroy(topology);
  return count;
}

#else

int nic_affinity_keep_nearest(struct nic *nics, int count) {
  (void)nics;
  return count;
}

#endif
