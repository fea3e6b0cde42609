/* Describes where a process runs, so that ranks can tell which of them share cores, a loopback
 * interface or memory. Called when a communicator or an id is made; it has no state. */
#ifndef ECCL_TOPOLOGY_HOST_H
#define ECCL_TOPOLOGY_HOST_H

#include "base/settings.h"

#include <stdint.h>

#define HOST_CPU_WORDS 4

/* Part of the wire format. The first three fields are digests of what the kernel reports. The host
 * name is used only if the kernel has no boot id. */
struct host {
  uint64_t machine;              /* equal for ranks that compete for cores */
  uint64_t network;              /* equal for ranks that reach each other over loopback */
  uint64_t memory;               /* equal for ranks that may share memory; includes ECCL_HOSTID */
  uint64_t cpus[HOST_CPU_WORDS]; /* the affinity mask; higher CPU numbers wrap round */
  uint32_t cpu_quota;            /* the cgroup's limit on CPU time, in cores; 0 if it has none */
  uint32_t numa_node;            /* on which the rank started */
  int32_t pid;
  char name[48];
};

void host_describe(const struct settings *settings, struct host *host);

#define PEER_TEXT_SIZE 96
/* Writes, for example, "rank 3 (pid 1234 on node7)". */
const char *host_name_rank(const struct host *host, int rank, char text[PEER_TEXT_SIZE]);

/* Adds up the ranks of one machine and the cores that they may run on. Starts as zeros. */
struct cpu_count {
  int ranks;
  uint32_t cpu_quota;
  uint64_t cpus[HOST_CPU_WORDS];
};

void cpu_count_add(struct cpu_count *cpu_count, const struct host *host);
/* The number of ranks for each core. Above 1, ranks have to take turns. */
double cpu_count_oversubscription(const struct cpu_count *cpu_count);

#endif
