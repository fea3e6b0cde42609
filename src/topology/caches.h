/* The sizes of the caches of the core on which this thread runs, from which the transports derive
 * their chunk sizes and thresholds. topology/host.c calls it. It has no state.
 *
 * They are read from the files in which hwloc finds them too, since even a small job needs them and
 * should not have to load hwloc. */
#ifndef ECCL_TOPOLOGY_CACHES_H
#define ECCL_TOPOLOGY_CACHES_H

#include <stdint.h>

/* Part of the wire format. A size is 0 if the kernel does not report it. */
struct caches {
  uint32_t first_kib, second_kib, last_kib; /* for data, by level */
  uint32_t last_cpus;                       /* that share the last level */
};

/* `root` is "" except in tests. */
struct caches caches_of_cpu(const char *root, int cpu);

#endif
