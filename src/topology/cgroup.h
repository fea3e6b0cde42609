/* Reads the limits on CPU time that cgroups put on this process. topology/host.c calls it. It has
 * no state. */
#ifndef ECCL_TOPOLOGY_CGROUP_H
#define ECCL_TOPOLOGY_CGROUP_H

#include <stdint.h>

#define MAX_CPU_QUOTAS 4

/* Part of the wire format. */
struct cpu_quota {
  uint32_t cgroup;     /* its inode, which is the same in every container of the machine */
  uint32_t millicores; /* that all processes in it may use together; 0 in an unused entry */
};

/* Gives the quotas of this process's cgroup and of those above it, in version 1 or 2. Each is
 * higher than the one before. `root` precedes the paths of /proc and /sys. */
void cgroup_read_quotas(const char *root, struct cpu_quota quotas[MAX_CPU_QUOTAS]);

#endif
