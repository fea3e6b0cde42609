/* The rules of ECCL_TUNING_FILE, which override the cost model. docs/tuning.md has the format. The
 * rules are loaded when a communicator is created, and do not change afterwards, so the selector
 * needs no lock for them. */
#ifndef ECCL_COLLECTIVES_TUNING_H
#define ECCL_COLLECTIVES_TUNING_H

#include "collectives/topology.h"

struct tuning;

/* An empty path gives NULL, which the other functions accept. Free the result with free(). */
ecclResult_t tuning_load(const char *path, struct tuning **tuning, struct error *error);

/* A hash of the rules, by which ranks check that they agree. The order of the lines, their spelling
 * and comments make no difference. */
uint64_t tuning_digest(const struct tuning *tuning);

/* Returns the index in the collective's list of algorithms plus one, or 0 if the cost model should
 * choose. */
int tuning_find(const struct tuning *tuning, const struct topology *topology,
                enum collective collective, uint64_t bytes);

#endif
