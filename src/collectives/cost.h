/* The one cost model: an algorithm says what it does, and this says how long that takes. */
#ifndef ECCL_COLLECTIVES_COST_H
#define ECCL_COLLECTIVES_COST_H

#include "collectives/topology.h"

struct cost_terms {
  double hops; /* transfers that must follow one another */
  bool hops_for_each_chunk;
  /* At the busiest rank. */
  double transfers;     /* sends and receives, counted for each peer, before chunking */
  double block_bytes;   /* in one of them */
  double blocks_moved;  /* how often that many bytes are written to or read from a transport */
  double peers_at_once; /* that it exchanges data with in both directions; 0 will do for 1 */
  bool is_one_way;      /* it only sends or only receives, so half of a duplex link idles */
  /* How many ranks' worth of that work there is in all. */
  double busy_ranks;
};

/* How often a block is moved to send it to `peers`: shared memory is written once for all. */
static inline double cost_fan_out(const struct topology *topology, double peers) {
  return topology->link.multicasts ? 1 : peers;
}

/* The frame size that the layout's transports like best. */
size_t cost_chunk_bytes(const struct topology *topology);
/* The same, refined for blocks of a known length. */
size_t cost_chunk_bytes_for(const struct topology *topology, double block_bytes);
/* Of a load within the islands, or else over the slowest transport that the layout has. */
double cost_microseconds(const struct topology *topology, const struct cost_terms *terms,
                         const struct link_model *link, size_t chunk_bytes);

#endif
