/* Chooses a call's algorithm and chunk size. It reads only what all ranks share, so all ranks
 * choose alike without communicating. Each communicator handle has a selector, which is used as a
 * collective is issued. It does not change once the communicator is bound, and so needs no lock. */
#ifndef ECCL_COLLECTIVES_SELECTOR_H
#define ECCL_COLLECTIVES_SELECTOR_H

#include "collectives/algorithm.h"
#include "collectives/preferences.h"

struct choice {
  uint32_t chunk;
  const struct algorithm *algorithm;
  uint8_t index;      /* of the algorithm in its list */
  float microseconds; /* the cost model's estimate */
};

struct selector {
  struct topology topology;
  struct preferences preferences;
  int stripes; /* the most of one call; 0 counts as 1 */
};

/* Fills in the fields of the call that depend on the algorithm. */
struct choice selector_choose(const struct selector *selector, struct call *call);

/* Likewise, with the choice that was made for an earlier call of the same shape. */
void selector_repeat(const struct selector *selector, struct call *call,
                     const struct call *earlier);

#endif
