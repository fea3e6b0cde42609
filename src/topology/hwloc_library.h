/* Loads hwloc, for topology/domains.c and topology/nic_affinity.c. Any thread may call it, with or
 * without the library lock. */
#ifndef ECCL_TOPOLOGY_HWLOC_LIBRARY_H
#define ECCL_TOPOLOGY_HWLOC_LIBRARY_H

#ifdef ECCL_HAS_HWLOC

#include "base/loader.h"

#include <hwloc.h>

#define HWLOC_FUNCTIONS(X)                                                                         \
  X(hwloc_topology_init)                                                                           \
  X(hwloc_topology_set_components)                                                                 \
  X(hwloc_topology_set_flags)                                                                      \
  X(hwloc_topology_set_type_filter)                                                                \
  X(hwloc_topology_set_io_types_filter)                                                            \
  X(hwloc_topology_load)                                                                           \
  X(hwloc_topology_destroy)                                                                        \
  X(hwloc_get_obj_by_depth)                                                                        \
  X(hwloc_bitmap_alloc)                                                                            \
  X(hwloc_bitmap_free)                                                                             \
  X(hwloc_bitmap_set)                                                                              \
  X(hwloc_bitmap_intersects)                                                                       \
  X(hwloc_bitmap_isincluded)

extern struct hwloc_library { HWLOC_FUNCTIONS(LOADER_POINTER) } hwloc;

/* Returns a topology that is not loaded yet, or NULL if hwloc is missing. */
hwloc_topology_t hwloc_library_new_topology(void);
/* The cores that this thread may run on, or NULL. The caller frees the set. */
hwloc_cpuset_t hwloc_library_own_cores(void);

#endif

#endif
