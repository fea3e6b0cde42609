#include "topology/cgroup.h"

#include "base/numbers.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_cpu_controller(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, "cpu") == 0)
      return true;
  return false;
}

/* Each line of `memberships` reads "number:controllers:path". Version 2 has no controllers there,
 * and applies only if no hierarchy of version 1 has the CPU. */
static const char *find_cgroup(char *memberships, bool *is_version_1) {
  const char *found = "/";
  for (char *line; !*is_version_1 && (line = strsep(&memberships, "\n"));) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (line && (!*controllers || (*is_version_1 = has_cpu_controller(controllers))))
      found = line;
  }
  return found;
}

/* 0 if the cgroup has no limit, which reads "max" or -1. */
static uint32_t read_millicores(const char *folder, bool is_version_1) {
  char text[64];
  char *rest = NULL;
  long quota =
      strtol(file_read(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", text, sizeof text),
             &rest, 10);
  long period = strtol(
      is_version_1 ? file_read(folder, "cpu.cfs_period_us", text, sizeof text) : rest, NULL, 10);
  if (quota <= 0 || period <= 0)
    return 0;
  return (uint32_t)size_min(divide_up(1000 * (size_t)quota, (size_t)period), UINT32_MAX);
}

void cgroup_read_quotas(const char *root, struct cpu_quota quotas[MAX_CPU_QUOTAS]) {
  char memberships[4 * KIB];
  bool is_version_1 = false;
  file_read(root, "proc/self/cgroup", memberships, sizeof memberships);
  const char *path = find_cgroup(memberships, &is_version_1);

  char folder[PATH_MAX];
  size_t mount_length = (size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root,
                                         is_version_1 ? "/cpu" : "");
  /* A container may have only its own part of the tree mounted, and yet be told the whole path. */
  for (;; path += 1 + strcspn(path + 1, "/")) {
    snprintf(folder + mount_length, sizeof folder - mount_length, "%s", path);
    if (!*path || access(folder, F_OK) == 0)
      break;
  }

  int count = 0;
  for (; strlen(folder) >= mount_length; *strrchr(folder, '/') = '\0') {
    uint32_t millicores = read_millicores(folder, is_version_1);
    struct stat cgroup;
    if (!millicores || stat(folder, &cgroup) != 0)
      continue;
    /* A limit has no effect below one that is no higher. */
    while (count > 0 && (count == MAX_CPU_QUOTAS || quotas[count - 1].millicores >= millicores))
      count--;
    quotas[count++] = (struct cpu_quota){(uint32_t)cgroup.st_ino, millicores};
  }
  memset(quotas + count, 0, (size_t)(MAX_CPU_QUOTAS - count) * sizeof *quotas);
}
