/* CPU quotas and caches, read from made-up trees of /proc and /sys, and what follows from them. */
#include "support/harness.h"
#include "topology/host.h"
#include "transport/registry.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

static char root[] = "/tmp/eccl-cgroup-XXXXXX";

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
  (void)file;
  (void)kind;
  (void)place;
  return remove(path);
}

static void remove_root(void) {
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *name, const char *text) {
  static bool has_root;
  has_root = has_root || (mkdtemp(root) && atexit(remove_root) == 0);
  CHECK(has_root);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = path + sizeof root; (slash = strchr(slash, '/')); *slash++ = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  FILE *file = fopen(path, "we");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* Two ranks with these lines in /proc/self/cgroup, on a machine of 64 cores. */
static void expect_ranks_per_core(const char *first, const char *second, double expected) {
  struct host hosts[3] = {{.cpus = {UINT64_MAX}}, {.cpus = {UINT64_MAX}}};
  for (int rank = 0; rank < 2; rank++) {
    write_file("proc/self/cgroup", rank ? second : first);
    cgroup_read_quotas(root, hosts[rank].quotas);
  }
  /* A rank on another machine does not count, although its cgroups have the same numbers. */
  hosts[2] = hosts[0];
  hosts[2].machine = 1;
  double found = host_oversubscription(hosts, sizeof *hosts, LENGTH(hosts), 1);
  if (found != expected)
    FAIL("%g ranks a core, and not %g, in %s and %s", found, expected, first, second);
}

static void version_2(void) {
  write_file("sys/fs/cgroup/a/cpu.max", "100000 100000\n");
  write_file("sys/fs/cgroup/b/cpu.max", "50000 50000\n");
  write_file("sys/fs/cgroup/half/cpu.max", "50000 100000\n");
  write_file("sys/fs/cgroup/free/cpu.max", "max 100000\n");
  write_file("sys/fs/cgroup/a/x/cpu.max", "max 100000\n");
  write_file("sys/fs/cgroup/a/y/cpu.max", "800000 100000\n");
  expect_ranks_per_core("0::/free\n", "0::/\n", 2.0 / 64);
  expect_ranks_per_core("0::/a\n", "0::/b\n", 1);
  expect_ranks_per_core("0::/a\n", "0::/a\n", 2);
  expect_ranks_per_core("0::/a/x\n", "0::/a/y\n", 2);
  expect_ranks_per_core("0::/half\n", "0::/free\n", 2);
}

static void version_1(void) {
  static const char *const quotas[][2] = {
      {"", "-1\n"}, {"a/", "100000\n"}, {"b/", "100000\n"}, {"a/x/", "-1\n"}, {"a/y:z/", "-1\n"}};
  for (size_t i = 0; i < LENGTH(quotas); i++) {
    char name[64];
    snprintf(name, sizeof name, "sys/fs/cgroup/cpu/%scpu.cfs_quota_us", quotas[i][0]);
    write_file(name, quotas[i][1]);
    snprintf(name, sizeof name, "sys/fs/cgroup/cpu/%scpu.cfs_period_us", quotas[i][0]);
    write_file(name, "100000\n");
  }
  expect_ranks_per_core("4:cpuset:/a\n3:cpu,cpuacct:/\n", "2:cpuacct:/a\n1:cpu:/\n", 2.0 / 64);
  expect_ranks_per_core("3:cpu,cpuacct:/a\n0::/c\n", "0::/c\n3:cpuacct,cpu:/b\n", 1);
  expect_ranks_per_core("1:cpu:/a/x\n", "1:cpu:/a/y:z\n", 2);
  /* Docker mounts only the container's part of the tree, but tells the whole path. */
  expect_ranks_per_core("1:cpu:/docker/1f/a/x\n", "1:cpu:/docker/1f/a\n", 2);
  write_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  expect_ranks_per_core("1:cpu:/docker/1f\n", "1:cpu:/docker/1f\n", 4);
}

static void no_cgroups(void) {
  expect_ranks_per_core("", "nonsense", 2.0 / 64);
}

/* ---- Caches ---- */

static void write_cache(int index, const char *level, const char *type, const char *size,
                        const char *cpus) {
  const char *const files[][2] = {
      {"level", level}, {"type", type}, {"size", size}, {"shared_cpu_list", cpus}};
  for (size_t i = 0; i < LENGTH(files); i++) {
    char name[128];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu5/cache/index%d/%s", index, files[i][0]);
    write_file(name, files[i][1]);
  }
}

/* For two ranks, which are each bound to so many CPUs. */
static void expect_limits(struct caches caches, int cpus, size_t chunk, size_t nontemporal) {
  struct peer_info infos[2] = {0};
  for (int rank = 0; rank < 2; rank++) {
    infos[rank].host.cpus[rank] = UINT64_MAX >> (64 - cpus);
    infos[rank].host.caches = caches;
  }
  struct transport_choice choice = {1, {&shm_transport}};
  struct link_model link = transport_link_models(&choice, infos, 2).local;
  CHECK_EQUAL(link.cached_chunk_bytes, chunk);
  CHECK_EQUAL(link.nontemporal_bytes, nontemporal);
}

static void caches_set_the_limits(void) {
  write_cache(0, "1\n", "Data\n", "48K\n", "5,101\n");
  write_cache(1, "1\n", "Instruction\n", "32K\n", "5,101\n");
  write_cache(2, "2\n", "Unified\n", "1024K\n", "5,101\n");
  struct caches two_levels = caches_of_cpu(root, 5);
  CHECK(two_levels.last_kib == 1024 && two_levels.last_cpus == 2);
  write_cache(3, "3\n", "Unified\n", "32768K\n", "0-7,96-103\n");
  struct caches caches = caches_of_cpu(root, 5);
  CHECK(memcmp(&caches, &(struct caches){48, 1024, 32768, 16}, sizeof caches) == 0);
  expect_limits(caches, 2, 128 * KIB, 5 * MIB / 3);
  expect_limits(caches, 64, 128 * KIB, 11 * MIB);
  expect_limits((struct caches){32, 256, 300 * 1024, 2}, 1, 32 * KIB, (16 * MIB + 256 * KIB) / 3);
  expect_limits(caches_of_cpu(root, 6), 1, shm_transport.link.cached_chunk_bytes,
                shm_transport.link.nontemporal_bytes);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(version_2, .ranks = 1),
      CASE(version_1, .ranks = 1),
      CASE(no_cgroups, .ranks = 1),
      CASE(caches_set_the_limits, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
