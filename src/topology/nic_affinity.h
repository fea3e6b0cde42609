/* Finds out how near each network card (NIC) is to the cores that this thread may run on. The ofi
 * transport calls it, with the library lock, to choose a NIC. It loads hwloc on first use. */
#ifndef ECCL_TOPOLOGY_NIC_AFFINITY_H
#define ECCL_TOPOLOGY_NIC_AFFINITY_H

#include <stdbool.h>

struct nic {
  /* Its PCI address; `is_pci` is false if that is unknown. */
  bool is_pci;
  unsigned domain, bus, device, function;
};

/* Gives each NIC a small number, which is greater for a nearer one. If hwloc is missing or cannot
 * tell, it leaves the numbers as they are. */
void nic_affinity_measure(const struct nic *nics, int count, int *affinities);

#endif
