/* The user's settings for the choice of algorithms. They are read when a communicator is created,
 * and do not change afterwards, so the selector needs no lock for them. */
#ifndef ECCL_COLLECTIVES_PREFERENCES_H
#define ECCL_COLLECTIVES_PREFERENCES_H

#include "collectives/tuning.h"

struct preferences {
  bool deterministic;
  bool quantizes;              /* the config's quantizeBits is 8 */
  uint8_t forced[COLLECTIVES]; /* the index in the collective's list of algorithms plus one, or 0 */
  struct tuning *tuning;       /* a pair's handle shares its parent's */
};

/* Reads ECCL_ALGO: a list of "algorithm" or "collective:algorithm". */
ecclResult_t preferences_parse(const char *list, struct preferences *preferences,
                               struct error *error);

#endif
