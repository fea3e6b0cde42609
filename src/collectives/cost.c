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
 * But two ranks in lockstep that both send are never idle, and each further frame costs them a wait
 * for cache lines. They have few chunks under way, so their caches hold longer ones. */
size_t cost_chunk_bytes_for(const struct topology *topology, const struct cost_terms *terms,
                            size_t cached_chunk_bytes) {
  enum { CHUNKS_TO_ONE_PEER = 3, CHUNKS_IN_PIPELINE = 16 };
  size_t usual = cost_chunk_bytes(topology);
  if (!topology_runs_in_lockstep(topology))
    return usual;
  size_t block_bytes = (size_t)terms->block_bytes;
  size_t bytes = size_max(divide_up(block_bytes, CHUNKS_IN_PIPELINE), usual);
  size_t most = cached_chunk_bytes;
  if (topology->size == 2) {
    most *= 2;
    if (!terms->is_one_way)
      bytes = most;
    else if (block_bytes > usual)
      bytes = size_max(divide_up(block_bytes, CHUNKS_TO_ONE_PEER), usual * 3 / 4);
  }
  return size_min(round_up(bytes, CACHE_LINE), size_min(most, topology->link.frame_bytes));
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
