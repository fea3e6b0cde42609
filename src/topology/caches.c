#include "topology/caches.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Counts a list such as "0-7,96-103". */
static uint32_t count_cpus(char *list) {
  uint32_t count = 0;
  for (; '0' <= *list && *list <= '9'; list += *list == ',') {
    unsigned long first = strtoul(list, &list, 10);
    unsigned long last = *list == '-' ? strtoul(list + 1, &list, 10) : first;
    count += (uint32_t)(last + 1 - first);
  }
  return count;
}

/* The kernel lists the caches by rising level. */
struct caches caches_of_cpu(const char *root, int cpu) {
  struct caches caches = {0};
  for (int index = 0;; index++) {
    char folder[PATH_MAX];
    char text[256];
    snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%d/cache/index%d", root, cpu,
             index);
    unsigned long level = strtoul(file_read(folder, "level", text, sizeof text), NULL, 10);
    if (!level)
      return caches;
    if (strstr(file_read(folder, "type", text, sizeof text), "Instruction"))
      continue;
    caches.last_kib = (uint32_t)strtoul(file_read(folder, "size", text, sizeof text), NULL, 10);
    file_read(folder, "shared_cpu_list", text, sizeof text);
    caches.last_cpus = count_cpus(text);
    if (level <= 2)
      *(level == 1 ? &caches.first_kib : &caches.second_kib) = caches.last_kib;
  }
}
