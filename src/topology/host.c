#include "topology/host.h"

#include "base/numbers.h"
#include "base/system.h"
#include "topology/interfaces.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CPU_BITS (64 * HOST_CPU_WORDS)
/* A smaller machine would have too few ranks to be divided; see collectives/hierarchy.h. */
#define MIN_CPUS_FOR_DOMAINS 17

void host_cores_of_process(cpu_set_t *cores) {
  DIR *threads = opendir("/proc/self/task");
  for (const struct dirent *entry; threads && (entry = readdir(threads));) {
    cpu_set_t allowed;
    if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof allowed, &allowed) == 0)
      CPU_OR(cores, cores, &allowed);
  }
  if (threads)
    closedir(threads);
}

static int count_cpus(const uint64_t cpus[HOST_CPU_WORDS]) {
  int count = 0;
  for (int word = 0; word < HOST_CPU_WORDS; word++)
    count += __builtin_popcountll(cpus[word]);
  return count;
}

int host_core_count(const struct host *host) {
  return count_cpus(host->cpus);
}

/* Returns how many CPUs this thread may run on. */
static int read_affinity(uint64_t cpus[HOST_CPU_WORDS], bool of_all_threads) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    memset(&allowed, 0xff, sizeof allowed);
  int own = CPU_COUNT(&allowed);
  if (of_all_threads)
    host_cores_of_process(&allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed))
      cpus[cpu % CPU_BITS / 64] |= UINT64_C(1) << (cpu % 64);
  return own;
}

void host_describe(const struct settings *settings, struct host *host) {
  *host = (struct host){.pid = getpid()};
  cgroup_read_quotas("", host->quotas);
  /* hwloc reads several files for each CPU, so it is asked only if its answer can matter. */
  int cpus = get_nprocs();
  if (read_affinity(host->cpus, settings->threads > 1) < cpus && cpus >= MIN_CPUS_FOR_DOMAINS)
    host->domains = domains_of_this_thread();

  host->caches = caches_of_cpu("", sched_getcpu());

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
  /* A peer maps memory that serves all of a process's communicators, so it must be the same user.
   */
  host->memory =
      hash_bytes(hash_word(host->network, geteuid()), settings->host_id, strlen(settings->host_id));
  /* glibc has getcpu only from version 2.29. */
  syscall(SYS_getcpu, NULL, &host->numa_node, NULL);
}

const char *host_name_rank(const struct host *host, int rank, char text[PEER_TEXT_SIZE]) {
  snprintf(text, PEER_TEXT_SIZE, "rank %d (pid %d on %.*s)", rank, host->pid,
           (int)sizeof host->name, host->name);
  return text;
}

/* ---- Oversubscription ---- */

struct hosts {
  const char *first;
  size_t stride;
  int count;
  uint64_t machine;
};

/* NULL if that rank is on another machine. */
static const struct host *host_at(const struct hosts *hosts, int index) {
  const struct host *host = (const void *)(hosts->first + (size_t)index * hosts->stride);
  return host->machine == hosts->machine ? host : NULL;
}

static int ranks_in_cgroup(const struct hosts *hosts, uint32_t cgroup) {
  int ranks = 0;
  for (int i = 0; i < hosts->count; i++) {
    const struct host *host = host_at(hosts, i);
    for (int q = 0; host && q < MAX_CPU_QUOTAS; q++)
      ranks += host->quotas[q].millicores && host->quotas[q].cgroup == cgroup;
  }
  return ranks;
}

static double ranks_per_allowed_cpu(const struct hosts *hosts) {
  uint64_t cpus[HOST_CPU_WORDS] = {0};
  int ranks = 0;
  for (int i = 0; i < hosts->count; i++) {
    const struct host *host = host_at(hosts, i);
    ranks += host != NULL;
    for (int word = 0; host && word < HOST_CPU_WORDS; word++)
      cpus[word] |= host->cpus[word];
  }
  int count = count_cpus(cpus);
  /* If the mask is full, the machine may have any number of further CPUs. */
  return count && (count < CPU_BITS || ranks < count) ? (double)ranks / count : 1;
}

double host_oversubscription(const struct host *hosts, size_t stride, int count, int index) {
  const struct host *own = (const void *)((const char *)hosts + (size_t)index * stride);
  struct hosts all = {(const char *)hosts, stride, count, own->machine};
  double most = ranks_per_allowed_cpu(&all);
  for (int i = 0; i < count; i++) {
    const struct host *host = host_at(&all, i);
    for (int q = 0; host && q < MAX_CPU_QUOTAS && host->quotas[q].millicores; q++) {
      const struct cpu_quota *quota = &host->quotas[q];
      double in_cgroup = 1000.0 * ranks_in_cgroup(&all, quota->cgroup) / quota->millicores;
      most = in_cgroup > most ? in_cgroup : most;
    }
  }
  return most;
}
