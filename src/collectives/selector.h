/* Chooses a call's algorithm and chunk size. It reads only what all ranks share, so all ranks
 * choose alike without communicating. Each communicator handle has a selector, which is used as a
 * collective is issued; its cache belongs to the library lock. */
#ifndef ECCL_COLLECTIVES_SELECTOR_H
#define ECCL_COLLECTIVES_SELECTOR_H

#include "collectives/algorithm.h"
#include "collectives/preferences.h"

#define SELECTOR_CACHE_SIZE 32

struct choice {
  uint64_t count;
  uint32_t kind; /* the rest of the cache key; 0 in an unused entry */
  uint32_t chunk;
  const struct algorithm *algorithm;
  uint8_t index;      /* of the algorithm in its list */
  float microseconds; /* the cost model's estimate */
};

/* The caller fills in the topology and the preferences. The cache starts as zeros. */
struct selector {
  struct topology topology;
  struct preferences preferences;
  struct choice cache[SELECTOR_CACHE_SIZE];
};

/* Fills in the fields of the call that depend on the algorithm. */
const struct choice *selector_choose(struct selector *selector, struct call *call);

#endif
