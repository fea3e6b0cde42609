/* Prints what the library finds on this host. */
#ifndef ECCL_INFO_HOST_H
#define ECCL_INFO_HOST_H

#include <stdbool.h>

/* False if a setting is bad. */
bool host_describe(void);

#endif
