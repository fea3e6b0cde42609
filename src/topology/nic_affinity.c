#include "topology/nic_affinity.h"

#include "topology/hwloc_library.h"

#ifdef ECCL_HAS_HWLOC

static hwloc_obj_t find_device(hwloc_topology_t topology, const struct nic *nic) {
  if (!nic->is_pci)
    return NULL;
  hwloc_obj_t device = hwloc.hwloc_get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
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
  while (part && !(part->cpuset && hwloc.hwloc_bitmap_intersects(part->cpuset, cores)))
    part = part->parent;
  return part ? part->depth : 0;
}

void nic_affinity_measure(const struct nic *nics, int count, int *affinities) {
  hwloc_topology_t topology = hwloc_library_new_topology();
  if (!topology)
    return;
  hwloc.hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_cpuset_t cores = hwloc_library_own_cores();
  if (cores && hwloc.hwloc_topology_load(topology) == 0)
    for (int i = 0; i < count; i++)
      affinities[i] = affinity_of(topology, cores, &nics[i]);
  hwloc.hwloc_bitmap_free(cores);
  hwloc.hwloc_topology_destroy(topology);
}

#else

void nic_affinity_measure(const struct nic *nics, int count, int *affinities) {
  (void)nics;
  (void)count;
  (void)affinities;
}

#endif
