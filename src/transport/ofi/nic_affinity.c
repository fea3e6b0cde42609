#include "transport/ofi/nic_affinity.h"

#ifdef ECCL_HAS_HWLOC

#include "base/loader.h"
#include "base/numbers.h"

#include <hwloc.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>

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

static hwloc_obj_t find_device(hwloc_topology_t topology, const struct fi_info *nic) {
  if (!nic->nic || !nic->nic->bus_attr || nic->nic->bus_attr->bus_type != FI_BUS_PCI)
    return NULL;
  const struct fi_pci_attr *wanted = &nic->nic->bus_attr->attr.pci;
  hwloc_obj_t device = library.hwloc_get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
  for (; device; device = device->next_cousin) {
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    if (pci->domain == wanted->domain_id && pci->bus == wanted->bus_id &&
        pci->dev == wanted->device_id && pci->func == wanted->function_id)
      break;
  }
  return device;
}

/* The depth of the smallest part of the machine that has both the card and one of the cores. */
static int affinity_of(hwloc_topology_t topology, hwloc_const_cpuset_t cores,
                       const struct fi_info *nic) {
  hwloc_obj_t part = find_device(topology, nic);
  while (part && !(part->cpuset && library.hwloc_bitmap_intersects(part->cpuset, cores)))
    part = part->parent;
  return part ? part->depth : 0;
}

static int keep_nearest(hwloc_topology_t topology, hwloc_cpuset_t cores,
                        const struct fi_info **nics, int count) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return count;
  for (unsigned core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed))
      library.hwloc_bitmap_set(cores, core);
  int kept = 0;
  int best = INT_MIN;
  for (int i = 0; i < count; i++) {
    int affinity = affinity_of(topology, cores, nics[i]);
    if (affinity > best) {
      best = affinity;
      kept = 0;
    }
    if (affinity == best)
      nics[kept++] = nics[i];
  }
  return kept;
}

int nic_affinity_keep_nearest(const struct fi_info **nics, int count) {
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

int nic_affinity_keep_nearest(const struct fi_info **nics, int count) {
  (void)nics;
  return count;
}

#endif
