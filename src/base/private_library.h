/* Loads a second instance of a shared library, with its own global variables and its own view of
 * the environment. Its dependencies stay shared. There is no state. */
#ifndef ECCL_BASE_PRIVATE_LIBRARY_H
#define ECCL_BASE_PRIVATE_LIBRARY_H

/* `loaded` is a handle from dlopen. The new instance calls `own_getenv` in place of getenv. Returns
 * a handle for dlsym, or NULL if the system does not allow it. */
void *private_library_load(void *loaded, char *(*own_getenv)(const char *name));

#endif
