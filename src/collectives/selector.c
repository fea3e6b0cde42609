#include "collectives/selector.h"

#include "transport/output_stores.h"

/* Pairwise counts differ from rank to rank, so all ranks assume this size. */
#define ASSUMED_BLOCK_BYTES (16 * KIB)

/* Shorter calls gain little, and are often values such as a loss, which should be exact. Fused
 * calls are shorter too, so a result does not depend on the grouping. */
#define MIN_QUANTIZED_BYTES (256 * KIB)

/* A stripe must be worth waking a thread for, and have long frames for each peer. */
#define MIN_STRIPE_BYTES (256 * KIB)
#define MIN_STRIPE_BYTES_PER_RANK (16 * KIB)

static size_t chunks_in_flight(const struct algorithm *algorithm, const struct topology *topology,
                               int peers) {
  int in_flight = algorithm->chunks_in_flight + algorithm->chunks_in_flight_per_peer * peers +
                  algorithm->chunks_in_flight_per_rail * rails_of(topology);
  /* A leader sends its result once for each level that it leads. */
  int further_levels = topology_levels_in_subgroup(topology) - 1;
  if (algorithm->local_cost)
    in_flight += further_levels * (algorithm->chunks_in_flight_per_rail ? rails_of(topology) : 1);
  return size_max((size_t)in_flight, 1);
}

/* Returns 0 if the window is too small to run the algorithm on so many ranks. */
static size_t chunk_bytes_of(const struct algorithm *algorithm, const struct topology *topology,
                             const struct cost_terms *terms, size_t element_size,
                             size_t cached_chunk_bytes) {
  /* Across a network, only the peers on this rank's host share a window. */
  int sharers = topology->networked ? topology->largest_subgroup : topology->size - 1;
  size_t share =
      link_window(&topology->link, topology->size) / chunks_in_flight(algorithm, topology, sharers);
  if (topology->networked)
    share = size_min(share, topology->link.all_peers_bytes /
                                chunks_in_flight(algorithm, topology, topology->size - 1));
  /* Rails that pass through no shared memory have the far larger window of the lookahead. */
  if (algorithm->chunks_in_flight_per_rail && topology_has_only_lookahead_links(topology))
    share = SIZE_MAX;
  size_t least = size_max(element_size, TYPE_MAX_SIZE);
  size_t bytes =
      size_min(size_max(cost_chunk_bytes_for(topology, terms, cached_chunk_bytes), least),
               share - size_min(share, FRAME_OVERHEAD));
  if (algorithm->packs)
    bytes /= (size_t)topology->size;
  if (bytes < least)
    return 0;
  return size_max(bytes - bytes % (bytes < CACHE_LINE ? TYPE_MAX_SIZE : CACHE_LINE), least);
}

static double time_of(const struct algorithm *algorithm, const struct topology *topology,
                      const struct cost_terms *terms, double bytes, size_t chunk_bytes) {
  struct cost_terms local =
      algorithm->local_cost ? algorithm->local_cost(topology, bytes) : (struct cost_terms){0};
  return cost_microseconds(topology, terms, &topology->link, chunk_bytes) +
         cost_microseconds(topology, &local, &topology->local_link, chunk_bytes);
}

/* Split, grow and announcements have their own values in signatures, but run as all-gathers. */
static enum collective collective_of(const struct call *call) {
  return call->signature.collective >= COLLECTIVES ? COLLECTIVE_ALL_GATHER
                                                   : call->signature.collective;
}

/* Of the larger buffer, if all its blocks were as long as the longest. It is the same on all ranks,
 * unless its counts are pairwise. */
static size_t whole_bytes(const struct call *call) {
  return size_max(call->input_blocks.longest, call->output_blocks.longest) * call->element_size *
         (collective_traits[collective_of(call)].is_undivided ? 1 : (size_t)call->size);
}

static int stripes_of(const struct selector *selector, const struct call *call) {
  if (selector->stripes <= 1 || signature_has_pairwise_counts(&call->signature))
    return 1;
  size_t least = size_max(MIN_STRIPE_BYTES, MIN_STRIPE_BYTES_PER_RANK * (size_t)call->size);
  return (int)size_max(1, size_min(whole_bytes(call) / least, (size_t)selector->stripes));
}

static bool should_quantize(const struct selector *selector, const struct call *call) {
  enum collective collective = collective_of(call);
  uint8_t op = call->signature.op;
  return selector->preferences.quantizes && selector->topology.link.codes_floats &&
         collective_traits[collective].reduces && collective != COLLECTIVE_SCAN &&
         collective != COLLECTIVE_EXSCAN &&
         (op == ecclSum || op == ecclAvg || op == SIGNATURE_PREMUL_SUM) &&
         type_can_be_quantized((ecclDataType_t)call->signature.type) &&
         whole_bytes(call) >= MIN_QUANTIZED_BYTES;
}

/* The cost model knows neither what connections cost nor what crosses between sockets. Once the
 * window has no room for a whole frame to each peer, the hierarchical algorithms have caught up,
 * except for the one that keeps rank order. */
static bool may_connect_all_ranks(const struct selector *selector, const struct call *call) {
  const struct topology *topology = &selector->topology;
  if (topology->size <= FLAT_MAX_RANKS || topology->networked)
    return topology->size <= FLAT_MAX_RANKS;
  bool fits_window =
      (size_t)topology->size * topology->link.frame_bytes < topology->link.max_window_bytes;
  return selector->preferences.deterministic || call->signature.op == SIGNATURE_ORDERED_FUNCTION ||
         (fits_window && topology->hierarchy.domains == 1);
}

static bool has_allowed_order(const struct selector *selector, const struct call *call,
                              const struct algorithm *algorithm) {
  if (!algorithm->reorders)
    return true;
  return !selector->preferences.deterministic &&
         (algorithm->only_regroups || call->signature.op != SIGNATURE_ORDERED_FUNCTION);
}

static void choose(const struct selector *selector, const struct call *call, uint64_t count,
                   struct choice *choice) {
  const struct topology *topology = &selector->topology;
  enum collective collective = collective_of(call);
  int wanted = selector->preferences.forced[collective];
  /* ECCL_ALGO is obeyed even if that keeps a call exact. A tuning file was measured on exact calls.
   */
  bool must_quantize = !wanted && should_quantize(selector, call);
  if (!wanted && !must_quantize)
    wanted =
        tuning_find(selector->preferences.tuning, topology, collective, count * call->element_size);
  double best_time = -1;
  for (int index = 0; algorithm_table[collective][index]; index++) {
    const struct algorithm *algorithm = algorithm_table[collective][index];
    bool forced = wanted == index + 1;
    if ((index > 0 && topology->size == 1) || (must_quantize && !algorithm->may_quantize) ||
        !has_allowed_order(selector, call, algorithm) ||
        (algorithm->connects_all_ranks && !may_connect_all_ranks(selector, call) && !forced))
      continue;
    bool is_accumulator = algorithm->sends_partials || call->signature.op == SIGNATURE_PREMUL_SUM;
    size_t element_size = is_accumulator ? call->accumulator_size : call->element_size;
    double bytes = (double)(count * (must_quantize ? 1 : element_size));
    struct cost_terms terms = algorithm->cost(topology, bytes);
    /* The choice, and the chunks of an algorithm that reorders, decide the order of a sum. So they
     * ignore the sizes of the caches. */
    size_t chunk_bytes =
        chunk_bytes_of(algorithm, topology, &terms, element_size, topology->link.chunk_bytes);
    if (!chunk_bytes)
      continue;
    double time = time_of(algorithm, topology, &terms, bytes,
                          must_quantize ? divide_up(chunk_bytes, element_size) : chunk_bytes);
    if (best_time >= 0 && !forced && time >= best_time)
      continue;
    best_time = forced ? 0 : time;
    /* The longest of uneven blocks may have nothing coming the other way. */
    terms.is_one_way |=
        collective == COLLECTIVE_ALL_GATHER_V || collective == COLLECTIVE_REDUCE_SCATTER_V;
    if (!algorithm->reorders && !algorithm->packs)
      chunk_bytes = chunk_bytes_of(algorithm, topology, &terms, element_size,
                                   topology->local_link.cached_chunk_bytes);
    choice->algorithm = algorithm;
    choice->index = (uint8_t)index;
    choice->chunk = (uint32_t)(chunk_bytes / element_size);
    choice->microseconds = (float)time;
  }
  /* Every collective has an algorithm without restrictions. */
  if (!choice->algorithm)
    __builtin_unreachable();
  LOG(LOG_INFO, "rank %d of %d runs %s of %zu bytes as \"%s\"", call->rank, call->size,
      collective_traits[collective].name, count * call->element_size, choice->algorithm->name);
}

/* A long output will not stay in the cache, and non-temporal stores save fetching its lines only to
 * overwrite them (base/nontemporal.h). They do not help if the algorithm reads the output again, or
 * if the output replaces input that has just been read into the cache. */
static bool should_write_nontemporally(const struct call *call, const struct algorithm *algorithm) {
  bool replaces_input = call->in_place && (collective_traits[collective_of(call)].reduces ||
                                           algorithm->overwrites_sent_input);
  return algorithm->never_forwards && !replaces_input &&
         output_bypasses_cache(&call->topology->local_link,
                               call->output_blocks.total * call->element_size);
}

static void apply(const struct selector *selector, struct call *call, uint8_t index, size_t chunk) {
  const struct algorithm *algorithm = algorithm_table[collective_of(call)][index];
  call->planner = algorithm->plan;
  call->algorithm_name = algorithm->name;
  call->topology = &selector->topology;
  call->chunk = chunk;
  call->has_equal_chunks = algorithm->never_forwards;
  call->allows_zero_copy = !call->in_place || !algorithm->overwrites_sent_input;
  call->quantizes = algorithm->may_quantize && should_quantize(selector, call);
  call->is_nontemporal = !call->quantizes && should_write_nontemporally(call, algorithm);
  call->signature.algorithm = index;
  call->stripes = stripes_of(selector, call);
  call_select_stripe(call, 0);
}

struct choice selector_choose(const struct selector *selector, struct call *call) {
  uint64_t count = signature_has_pairwise_counts(&call->signature)
                       ? ASSUMED_BLOCK_BYTES / call->element_size
                       : size_max(call->input_blocks.longest, call->output_blocks.longest);
  struct choice choice = {0};
  choose(selector, call, count, &choice);
  apply(selector, call, choice.index, choice.chunk);
  return choice;
}

void selector_repeat(const struct selector *selector, struct call *call,
                     const struct call *earlier) {
  apply(selector, call, earlier->signature.algorithm, earlier->chunk);
}
