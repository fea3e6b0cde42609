#include "topology/domains.h"

#include "topology/hwloc_library.h"

#ifdef ECCL_HAS_HWLOC

#include "base/numbers.h"

#include <pthread.h>

static hwloc_topology_t machine;

static void describe_machine(void) {
  static const hwloc_obj_type_t too_small[] = {HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE,
                                               HWLOC_OBJ_CORE};
  hwloc_topology_t topology = hwloc_library_new_topology();
  if (!topology)
    return;
  /* Ranks in different cgroups must number the parts alike. */
  hwloc.hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  for (size_t i = 0; i < ARRAY_LENGTH(too_small); i++)
    hwloc.hwloc_topology_set_type_filter(topology, too_small[i], HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc.hwloc_topology_load(topology) == 0)
    machine = topology;
  else
    hwloc.hwloc_topology_destroy(topology);
}

/* NULL if the cores lie in several of the part's children. */
static hwloc_obj_t child_with(const struct hwloc_obj *part, hwloc_const_cpuset_t cores) {
  hwloc_obj_t child = part->first_child;
  while (child && !hwloc.hwloc_bitmap_isincluded(cores, child->cpuset))
    child = child->next_sibling;
  return child;
}

struct domains domains_of_this_thread(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_machine);
  struct domains domains = {0};
  hwloc_cpuset_t cores = machine ? hwloc_library_own_cores() : NULL;
  if (!cores)
    return domains;
  hwloc_obj_t part = hwloc.hwloc_get_obj_by_depth(machine, 0, 0);
  for (int depth = 0;
       depth < DOMAIN_DEPTH && (part = child_with(part, cores)) && part->type != HWLOC_OBJ_PU;)
    if (part->parent->arity > 1)
      domains.numbers[depth++] = (uint16_t)(part->sibling_rank + 1);
  hwloc.hwloc_bitmap_free(cores);
  return domains;
}

#else

struct domains domains_of_this_thread(void) {
  return (struct domains){0};
}

#endif
