#include "collectives/cost.h"

/* In microseconds, like the costs of a link. */
static const double context_switch = 1.5;

static double at_least(double floor, double value) {
  return value > floor ? value : floor;
}

size_t cost_chunk_bytes(const struct topology *topology) {
  const struct link_model *link = &topology->link;
  return size_min(topology->oversubscription > 1 ? link->oversubscribed_chunk_bytes
                                                 : link->chunk_bytes,
                  link->frame_bytes);
}

/* The first and the last chunk of a block overlap with nothing, so a block should have several.
 * Ranks in lockstep with one peer have few chunks under way, so their caches hold longer ones. */
size_t cost_chunk_bytes_for(const struct topology *topology, double block_bytes,
                            size_t cached_chunk_bytes) {
  enum { CHUNKS_IN_LOCKSTEP = 4, CHUNKS_IN_PIPELINE = 16 };
  size_t usual = cost_chunk_bytes(topology);
  if (!topology_runs_in_lockstep(topology))
    return usual;
  bool has_one_peer = topology_is_two_ranks_in_lockstep(topology) && block_bytes >= (double)usual;
  size_t share =
      divide_up((size_t)block_bytes, has_one_peer ? CHUNKS_IN_LOCKSTEP : CHUNKS_IN_PIPELINE);
  size_t bytes = size_max(round_up(share, CACHE_LINE), has_one_peer ? usual / 2 : usual);
  size_t most = has_one_peer ? 2 * cached_chunk_bytes : cached_chunk_bytes;
  return size_min(bytes, size_min(most, topology->link.frame_bytes));
}

double cost_microseconds(const struct topology *topology, const struct cost_terms *terms,
                         const struct link_model *link, size_t chunk_bytes) {
  double chunks = at_least(1, terms->block_bytes / (double)chunk_bytes);
  double byte = link->byte * (1 + link->congestion * log2_up((int)terms->peers_at_once));
  /* Where ranks outnumber cores, the work is divided among the cores, and each hop waits until
   * every rank on a core has had its turn. */
  double core_share = at_least(1, topology->oversubscription * terms->busy_ranks / topology->size);
  double hop = link->hop +
               (topology->oversubscription > 1 ? context_switch * topology->oversubscription : 0);
  /* How many ranks compete for a host's link. One-way traffic can use only half of it. */
  double link_share = terms->is_one_way ? 2 : terms->busy_ranks / topology->subgroups;
  byte *= link->is_shared_by_host ? at_least(core_share, link_share) : core_share;
  return terms->hops * (terms->hops_for_each_chunk ? chunks : 1) * hop +
         terms->transfers * chunks * link->frame * core_share +
         terms->blocks_moved * terms->block_bytes * byte;
}
