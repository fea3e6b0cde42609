#include "topology/host.h"

#include "base/numbers.h"
#include "base/system.h"
#include "topology/interfaces.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CPU_BITS (64 * HOST_CPU_WORDS)
#define CGROUP_ROOT "/sys/fs/cgroup"

static uint32_t cores_of(long quota, long period) {
  return quota > 0 && period > 0 ? (uint32_t)divide_up((size_t)quota, (size_t)period) : 0;
}

/* 0 means no limit. */
static uint32_t lower_limit(uint32_t a, uint32_t b) {
  return a && (!b || a < b) ? a : b;
}

/* Reads cgroup v1 as a container sees it, and cgroup v2 from this process's group up to the root.
 */
static uint32_t read_cpu_quota(void) {
  char text[1024];
  long quota = strtol(file_read(CGROUP_ROOT, "cpu/cpu.cfs_quota_us", text, sizeof text), NULL, 10);
  long period =
      strtol(file_read(CGROUP_ROOT, "cpu/cpu.cfs_period_us", text, sizeof text), NULL, 10);
  uint32_t cores = cores_of(quota, period);

  const char *group = strstr(file_read("/proc/self", "cgroup", text, sizeof text), "0::");
  group = group ? group + strlen("0::") : "";
  char folder[sizeof text + sizeof CGROUP_ROOT];
  snprintf(folder, sizeof folder, CGROUP_ROOT "%.*s", (int)strcspn(group, "\n"), group);
  for (; strlen(folder) >= strlen(CGROUP_ROOT); *strrchr(folder, '/') = '\0') {
    char *rest = NULL;
    quota = strtol(file_read(folder, "cpu.max", text, sizeof text), &rest, 10);
    cores = lower_limit(cores, cores_of(quota, strtol(rest, NULL, 10)));
  }
  return cores;
}

static void read_affinity(uint64_t cpus[HOST_CPU_WORDS]) {
  cpu_set_t allowed;
  bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (!known || CPU_ISSET(cpu, &allowed))
      cpus[cpu % CPU_BITS / 64] |= UINT64_C(1) << (cpu % 64);
}

void host_describe(const struct settings *settings, struct host *host) {
  *host = (struct host){.pid = getpid(), .cpu_quota = read_cpu_quota()};
  read_affinity(host->cpus);

  struct utsname system;
  uname(&system);
  const char *name = *settings->host_id ? settings->host_id : system.nodename;
  snprintf(host->name, sizeof host->name, "%.*s", (int)sizeof host->name - 1, name);

  char text[64];
  const char *boot = file_read("/proc/sys/kernel/random", "boot_id", text, sizeof text);
  if (!*boot)
    boot = system.nodename;
  host->machine = hash_bytes(HASH_START, boot, strlen(boot));

  /* Shared memory is passed over abstract Unix sockets, which work within one network namespace. */
  struct stat namespace = {0};
  stat("/proc/self/ns/net", &namespace);
  /* Machines that were restored from one snapshot, or that hide /proc, differ only in address. */
  host->network = hash_word(hash_word(host->machine, namespace.st_ino), interfaces_digest());
  host->memory = hash_bytes(host->network, settings->host_id, strlen(settings->host_id));
  /* glibc has getcpu only from version 2.29. */
  syscall(SYS_getcpu, NULL, &host->numa_node, NULL);
}

const char *host_name_rank(const struct host *host, int rank, char text[PEER_TEXT_SIZE]) {
  snprintf(text, PEER_TEXT_SIZE, "rank %d (pid %d on %.*s)", rank, host->pid,
           (int)sizeof host->name, host->name);
  return text;
}

void cpu_count_add(struct cpu_count *cpu_count, const struct host *host) {
  cpu_count->ranks++;
  cpu_count->cpu_quota = lower_limit(cpu_count->cpu_quota, host->cpu_quota);
  for (int word = 0; word < HOST_CPU_WORDS; word++)
    cpu_count->cpus[word] |= host->cpus[word];
}

double cpu_count_oversubscription(const struct cpu_count *cpu_count) {
  uint32_t cores = 0;
  for (int word = 0; word < HOST_CPU_WORDS; word++)
    cores += (uint32_t)__builtin_popcountll(cpu_count->cpus[word]);
  /* If the mask is full, the machine may have any number of further cores, so it sets no limit. */
  cores = lower_limit(cores == CPU_BITS ? 0 : cores, cpu_count->cpu_quota);
  return cores ? (double)cpu_count->ranks / cores : 1;
}
