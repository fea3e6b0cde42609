/* The cost model. An algorithm counts its hops, transfers and bytes, and this turns them into a
 * time with the costs that the transports declare (transport/link_model.h). The selector and the
 * algorithms call it. It has no state and needs no lock. */
#ifndef ECCL_COLLECTIVES_COST_H
#define ECCL_COLLECTIVES_COST_H

#include "collectives/topology.h"

struct cost_terms {
  double hops;              /* transfers that must follow one another */
  bool hops_for_each_chunk; /* the chunks are not pipelined */
  /* The work of the busiest rank. */
  double transfers;     /* sends and receives, counted for each peer, before chunking */
  double block_bytes;   /* the size of one transfer */
  double blocks_moved;  /* how often that many bytes are written to or read from a transport */
  double peers_at_once; /* peers that it both sends to and receives from; 0 counts as 1 */
  bool is_one_way;      /* it only sends or only receives, so half of a duplex link idles */
  /* The work of all ranks together, as a multiple of the busiest rank's. */
  double busy_ranks;
};

/* How often a block is copied in order to send it to this many peers. In shared memory, each cache
 * or NUMA node fetches it once. */
static inline double cost_fan_out(const struct topology *topology, double peers) {
  return topology->link.multicasts ? topology->hierarchy.domains : peers;
}

/* The best chunk size for the topology's slowest link. */
size_t cost_chunk_bytes(const struct topology *topology);
/* The best chunk size for blocks of a known length; see `cached_chunk_bytes` in link_model. */
size_t cost_chunk_bytes_for(const struct topology *topology, const struct cost_terms *terms,
                            size_t cached_chunk_bytes);
/* The time that the work takes over `link`, which is one of the topology's two. */
double cost_microseconds(const struct topology *topology, const struct cost_terms *terms,
                         const struct link_model *link, size_t chunk_bytes);

#endif
