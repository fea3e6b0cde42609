/* CPU quotas, read from made-up trees of /proc and /sys, and how they add up over a machine. */
#include "support/harness.h"
#include "topology/host.h"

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

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(version_2, .ranks = 1),
      CASE(version_1, .ranks = 1),
      CASE(no_cgroups, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
