#ifndef ECCL_TESTS_STRICT_FIND_H
#define ECCL_TESTS_STRICT_FIND_H

#include "controls.h"
#include "support/check.h"
#include "transport/ofi/library.h"

#include <dlfcn.h>

/* Fails unless the strict layer is what the library loads as libfabric. */
static inline struct strict_controls *strict_find(void) {
  struct strict_controls *controls =
      libfabric_load(&(struct error){0}) ? NULL : dlsym(libfabric.handle, "strict_controls");
  if (!controls)
    FAIL("the strict layer is not on LD_LIBRARY_PATH");
  return controls;
}

#endif
