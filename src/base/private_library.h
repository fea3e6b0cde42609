/* Loads a second instance of a shared library, with its own global variables, in which some of the
 * functions that it imports are replaced. Its dependencies stay shared. There is no state. */
#ifndef ECCL_BASE_PRIVATE_LIBRARY_H
#define ECCL_BASE_PRIVATE_LIBRARY_H

#include <stdint.h>

struct replacement {
  const char *name;
  uintptr_t address;
};

/* `loaded` is a handle from dlopen, and the replacements end with a NULL name. Returns a handle for
 * dlsym, or NULL if the system does not allow it. */
void *private_library_load(void *loaded, const struct replacement *replacements);

#endif
