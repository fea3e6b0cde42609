/* Chooses a call's algorithm and chunk size, from nothing but what all ranks share. */
#ifndef ECCL_COLLECTIVES_SELECTOR_H
#define ECCL_COLLECTIVES_SELECTOR_H

#include "collectives/algorithm.h"
#include "collectives/tuning.h"

#define SELECTOR_MEMORY 32

struct preferences {
  bool deterministic;
  uint8_t forced[COLLECTIVES]; /* an index into the table plus one, or 0 */
  struct tuning *tuning;       /* pairs share that of their parent */
};

/* Reads ECCL_ALGO: a list of "algorithm" or "collective:algorithm". */
ecclResult_t preferences_parse(const char *list, struct preferences *preferences,
                               struct error *error);

struct choice {
  uint64_t count;
  uint32_t kind; /* what else the choice depends on; 0 in an unused entry */
  uint32_t chunk;
  const struct algorithm *algorithm;
  uint8_t index;      /* of the algorithm in its list */
  float microseconds; /* as the cost model has it */
};

/* Starts as zeros but for the first two. */
struct selector {
  struct layout layout;
  struct preferences preferences;
  struct choice recent[SELECTOR_MEMORY];
};

/* Completes the call with all that depends on the algorithm. */
const struct choice *selector_choose(struct selector *selector, struct call *call);

#endif
