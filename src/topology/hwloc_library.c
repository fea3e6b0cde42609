#include "topology/hwloc_library.h"

#ifdef ECCL_HAS_HWLOC

#include "base/numbers.h"

#include <pthread.h>
#include <sched.h>

struct hwloc_library hwloc;
static bool is_loaded;

static void load(void) {
#define ENTRY(function) LOADER_ENTRY(hwloc, function)
  const struct loader_entry functions[] = {HWLOC_FUNCTIONS(ENTRY)};
  struct error error;
  is_loaded = !loader_load("libhwloc.so.15", false, functions, ARRAY_LENGTH(functions), &error);
}

hwloc_topology_t hwloc_library_new_topology(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  hwloc_topology_t topology = NULL;
  if (!is_loaded || hwloc.hwloc_topology_init(&topology) != 0)
    return NULL;
  /* That component moves the thread to every core in turn, and Linux tells as much. */
  hwloc.hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  return topology;
}

hwloc_cpuset_t hwloc_library_own_cores(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return NULL;
  hwloc_cpuset_t cores = hwloc.hwloc_bitmap_alloc();
  for (unsigned core = 0; cores && core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed))
      hwloc.hwloc_bitmap_set(cores, core);
  return cores;
}

#endif
