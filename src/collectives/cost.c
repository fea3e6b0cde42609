#include "collectives/cost.h"

/* In microseconds. Only their proportions matter. */
struct link_model {
  double hop, frame, byte;
  double congestion; /* the share that each doubling of the peers served at once adds to a byte */
  size_t chunk_bytes;
};

/* A few chunks and the buffers that they come from should stay in a core's second-level cache. */
static const struct link_model shared_memory = {0.25, 0.06, 0.0001, 0, 64 * KIB};
/* The kernel moves packets of a little under 64 KiB. A chunk and its header should not spill into a
 * third. */
static const struct link_model network = {10, 5, 0.0003, 0.05, 127 * KIB};
static const double context_switch = 1.5;

static double at_least(double floor, double value) {
  return value > floor ? value : floor;
}

static const struct link_model *link_of(const struct topology *topology) {
  return topology->networked ? &network : &shared_memory;
}

size_t cost_chunk_bytes(const struct topology *topology) {
  /* Ranks that take turns should do as much as they can in each. */
  return topology->oversubscription > 1 && !topology->networked ? FRAME_MAX_BYTES
                                                                : link_of(topology)->chunk_bytes;
}

/* A pair has few chunks under way, so its cache has room for long ones. But a block's first and
 * last chunks overlap with nothing, so there should be several. */
size_t cost_chunk_bytes_for(const struct topology *topology, double block_bytes) {
  enum { CHUNKS = 4, MIN_BYTES = 32 * KIB };
  if (!topology_is_pair_in_lockstep(topology) || block_bytes < 2 * MIN_BYTES)
    return cost_chunk_bytes(topology);
  size_t share = round_up(divide_up((size_t)block_bytes, CHUNKS), CACHE_LINE);
  return size_min(size_max(share, MIN_BYTES), FRAME_MAX_BYTES);
}

double cost_microseconds(const struct topology *topology, const struct cost_terms *terms,
                         bool is_local, size_t chunk_bytes) {
  const struct link_model *link = is_local ? &shared_memory : link_of(topology);
  double chunks = at_least(1, terms->block_bytes / (double)chunk_bytes);
  double byte = link->byte * (1 + link->congestion * log2_up((int)terms->peers_at_once));
  /* Where ranks outnumber cores, the work is shared out among the cores, and each hop waits for
   * every rank on one to have had its turn. */
  double core_share = at_least(1, topology->oversubscription * terms->busy_ranks / topology->size);
  double hop = link->hop +
               (topology->oversubscription > 1 ? context_switch * topology->oversubscription : 0);
  /* The ranks of a host share its way into the network. */
  double link_share = terms->is_one_way ? 2 : terms->busy_ranks / topology->subgroups;
  byte *= link == &network ? at_least(core_share, link_share) : core_share;
  return terms->hops * (terms->hops_for_each_chunk ? chunks : 1) * hop +
         terms->transfers * chunks * link->frame * core_share +
         terms->blocks_moved * terms->block_bytes * byte;
}
