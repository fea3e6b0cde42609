/* Where a process runs, and who shares that place with it. */
#ifndef ECCL_TOPOLOGY_HOST_H
#define ECCL_TOPOLOGY_HOST_H

#include "base/settings.h"

#include <stdint.h>

#define HOST_CPU_WORDS 4

/* Travels between ranks. The three identities come from the kernel, and from the host's name only
 * where it tells nothing. */
struct host {
  uint64_t machine;              /* ranks with the same one compete for cores */
  uint64_t network;              /* ... reach each other over loopback */
  uint64_t memory;               /* ... may share memory; ECCL_HOSTID divides it further */
  uint64_t cpus[HOST_CPU_WORDS]; /* the affinity mask; higher numbers wrap round */
  uint32_t cpu_quota;            /* cores' worth of time that the cgroup allows; 0: no limit */
  uint32_t numa_node;            /* on which the rank started */
  int32_t pid;
  char name[48];
};

void host_describe(const struct settings *settings, struct host *host);

#define PEER_TEXT_SIZE 96
/* As in "rank 3 (pid 1234 on node7)". */
const char *host_name_rank(const struct host *host, int rank, char text[PEER_TEXT_SIZE]);

/* Adds up the ranks of one machine and the cores that they may run on. Starts as zeros. */
struct cpu_count {
  int ranks;
  uint32_t cpu_quota;
  uint64_t cpus[HOST_CPU_WORDS];
};

void cpu_count_add(struct cpu_count *cpu_count, const struct host *host);
/* Ranks for each core; above 1 they take turns. */
double cpu_count_oversubscription(const struct cpu_count *cpu_count);

#endif
