/* Which network cards are nearest to the cores that this thread may run on. */
#ifndef ECCL_TRANSPORT_OFI_NIC_AFFINITY_H
#define ECCL_TRANSPORT_OFI_NIC_AFFINITY_H

#include <rdma/fabric.h>

/* Moves the nearest cards to the front and returns their number: all, if hwloc cannot tell. */
int nic_affinity_keep_nearest(const struct fi_info **nics, int count);

#endif
