/* The choices of ECCL_TUNING_FILE, which replace those of the cost model. docs/tuning.md has the
 * format. */
#ifndef ECCL_COLLECTIVES_TUNING_H
#define ECCL_COLLECTIVES_TUNING_H

#include "collectives/topology.h"

struct tuning;

/* Gives NULL, which all of these take, for an empty path. Free the result with free(). */
ecclResult_t tuning_load(const char *path, struct tuning **tuning, struct error *error);

/* Of the rules alone: their order, spelling and comments make no difference. */
uint64_t tuning_digest(const struct tuning *tuning);

/* An index into the collective's algorithms plus one, or 0 to leave it to the cost model. */
int tuning_find(const struct tuning *tuning, const struct topology *topology,
                enum collective collective, uint64_t bytes);

#endif
