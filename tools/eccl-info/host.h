/* The default mode: prints what the library finds on this host. main.c calls it once, and it has no
 * state. */
#ifndef ECCL_INFO_HOST_H
#define ECCL_INFO_HOST_H

#include <stdbool.h>

/* Returns false if a setting has a bad value. */
bool host_describe(void);

#endif
