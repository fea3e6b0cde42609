/* Finds the parts of the machine to which this thread is bound: its package, its NUMA node, its
 * last-level cache and whatever else hwloc shows above the cores. topology/host.c calls it, with or
 * without the library lock. It keeps hwloc's description of the machine for later calls. */
#ifndef ECCL_TOPOLOGY_DOMAINS_H
#define ECCL_TOPOLOGY_DOMAINS_H

#include <stdint.h>

#define DOMAIN_DEPTH 6

/* Part of the wire format. There is an entry for each way in which the machine is divided, the
 * coarsest first. It numbers the parts from 1, and is 0 if the thread may run in several. */
struct domains {
  uint16_t numbers[DOMAIN_DEPTH];
};

/* All entries are 0 if hwloc is missing. */
struct domains domains_of_this_thread(void);

#endif
