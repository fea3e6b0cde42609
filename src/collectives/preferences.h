/* What the user has said about the choice of algorithms. */
#ifndef ECCL_COLLECTIVES_PREFERENCES_H
#define ECCL_COLLECTIVES_PREFERENCES_H

#include "collectives/tuning.h"

struct preferences {
  bool deterministic;
  uint8_t forced[COLLECTIVES]; /* an index into the table plus one, or 0 */
  struct tuning *tuning;       /* pairs share that of their parent */
};

/* Reads ECCL_ALGO: a list of "algorithm" or "collective:algorithm". */
ecclResult_t preferences_parse(const char *list, struct preferences *preferences,
                               struct error *error);

#endif
