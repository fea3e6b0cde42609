/* A shrink is an initialisation among the survivors, whose id travels through their council. */
#ifndef ECCL_API_SHRINK_H
#define ECCL_API_SHRINK_H

#include "api/setup.h"

/* Called without the library lock. */
ecclResult_t shrink_run(struct setup *setup, struct error *error);

#endif
