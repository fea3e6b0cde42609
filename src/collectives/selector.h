/* Chooses a call's algorithm and chunk size, from nothing but what all ranks share. */
#ifndef ECCL_COLLECTIVES_SELECTOR_H
#define ECCL_COLLECTIVES_SELECTOR_H

#include "collectives/algorithm.h"
#include "collectives/preferences.h"

#define SELECTOR_CACHE_SIZE 32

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
  struct topology topology;
  struct preferences preferences;
  struct choice cache[SELECTOR_CACHE_SIZE];
};

/* Completes the call with all that depends on the algorithm. */
const struct choice *selector_choose(struct selector *selector, struct call *call);

#endif
