/* Describes where a process runs, so that ranks can tell which of them share cores, a loopback
 * interface or memory. Called when a communicator or an id is made; it has no state. */
#ifndef ECCL_TOPOLOGY_HOST_H
#define ECCL_TOPOLOGY_HOST_H

#include "base/settings.h"
#include "topology/caches.h"
#include "topology/cgroup.h"
#include "topology/domains.h"

#include <sched.h>
#include <stdint.h>

#define HOST_CPU_WORDS 4

/* Part of the wire format. The first three fields are digests of what the kernel reports. The host
 * name is used only if the kernel has no boot id. */
struct host {
  uint64_t machine;              /* equal for ranks that compete for cores */
  uint64_t network;              /* equal for ranks that reach each other over loopback */
  uint64_t memory;               /* equal for ranks that may share memory; includes ECCL_HOSTID */
  uint64_t cpus[HOST_CPU_WORDS]; /* the affinity mask; higher CPU numbers wrap round */
  struct cpu_quota quotas[MAX_CPU_QUOTAS];
  struct domains domains;
  struct caches caches;
  uint32_t numa_node; /* on which the rank started */
  int32_t pid;
  char name[48];
};

/* A rank with several threads counts the cores of all the process's threads as its own. */
void host_describe(const struct settings *settings, struct host *host);
/* Adds the cores on which any thread of this process may run. */
void host_cores_of_process(cpu_set_t *cores);
int host_core_count(const struct host *host);

#define PEER_TEXT_SIZE 96
/* Writes, for example, "rank 3 (pid 1234 on node7)". */
const char *host_name_rank(const struct host *host, int rank, char text[PEER_TEXT_SIZE]);

/* The number of ranks for each core, on the machine of the host at `index`. Above 1, ranks have to
 * take turns. The hosts are `stride` bytes apart. */
double host_oversubscription(const struct host *hosts, size_t stride, int count, int index);

#endif
