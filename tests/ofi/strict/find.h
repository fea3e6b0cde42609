#ifndef ECCL_TESTS_STRICT_FIND_H
#define ECCL_TESTS_STRICT_FIND_H

#include "controls.h"
#include "support/check.h"

#include <dlfcn.h>

/* Fails unless the strict layer is what the library loads as libfabric. */
static inline struct strict_controls *strict_find(void) {
  void *library = dlopen("libfabric.so.1", RTLD_NOW);
  struct strict_controls *controls = library ? dlsym(library, "strict_controls") : NULL;
  if (!controls)
    FAIL("the strict layer is not on LD_LIBRARY_PATH");
  return controls;
}

#endif
