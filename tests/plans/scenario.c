#include "plans/scenario.h"

#include "support/check.h"
#include "transport/registry.h"

#define MAX_RANKS_WITH_CLOCKS 256
#define BLOCKS_PER_PAGE 64
#define MAX_SOCKETS 4

enum shape { WHOLE, EVEN_BLOCKS, UNEVEN_BLOCKS };
enum side { INPUT, OUTPUT };

static const struct {
  enum shape shape;
  bool only_at_root;
} buffer_shapes[COLLECTIVES][2] = {
    [COLLECTIVE_REDUCE] = {[OUTPUT] = {WHOLE, true}},
    [COLLECTIVE_BROADCAST] = {[INPUT] = {WHOLE, true}},
    [COLLECTIVE_ALL_GATHER] = {[OUTPUT] = {EVEN_BLOCKS, false}},
    [COLLECTIVE_REDUCE_SCATTER] = {[INPUT] = {EVEN_BLOCKS, false}},
    [COLLECTIVE_ALL_TO_ALL] = {{EVEN_BLOCKS, false}, {EVEN_BLOCKS, false}},
    [COLLECTIVE_GATHER] = {[OUTPUT] = {EVEN_BLOCKS, true}},
    [COLLECTIVE_SCATTER] = {[INPUT] = {EVEN_BLOCKS, true}},
    [COLLECTIVE_ALL_GATHER_V] = {[OUTPUT] = {UNEVEN_BLOCKS, false}},
    [COLLECTIVE_REDUCE_SCATTER_V] = {[INPUT] = {UNEVEN_BLOCKS, false}},
    [COLLECTIVE_ALL_TO_ALL_V] = {{UNEVEN_BLOCKS, false}, {UNEVEN_BLOCKS, false}},
    [COLLECTIVE_GATHER_V] = {[OUTPUT] = {UNEVEN_BLOCKS, true}},
    [COLLECTIVE_SCATTER_V] = {[INPUT] = {UNEVEN_BLOCKS, true}},
};

static enum shape shape_of(const struct scenario *scenario, enum side side) {
  return buffer_shapes[scenario->collective][side].shape;
}

static int blocks_in(const struct scenario *scenario, enum side side, int rank) {
  if ((buffer_shapes[scenario->collective][side].only_at_root && rank != scenario->root) ||
      (scenario->collective == COLLECTIVE_EXSCAN && side == OUTPUT && rank == 0))
    return 0;
  return shape_of(scenario, side) == WHOLE ? 1 : scenario->size;
}

/* ---- Calls ---- */

int scenario_host(const struct scenario *scenario, int rank) {
  switch (scenario->placement) {
  case ONE_RANK_A_HOST:
    return rank;
  case FULL_HOSTS:
    return rank / scenario->ranks_per_host;
  case INTERLEAVED:
    return rank % (int)divide_up((size_t)scenario->size, (size_t)scenario->ranks_per_host);
  case UNEVEN:
    return log2_down(scenario->size / (scenario->size - rank));
  default:
    return 0;
  }
}

/* `index` is the rank's among those of its host. If they outnumber the cores, they wrap round. */
static struct domains domains_of(const struct machine *machine, int index) {
  struct domains domains = {0};
  int cores = machine->cores;
  for (size_t i = 0; i < LENGTH(machine->parts) && machine->parts[i]; i++)
    cores *= machine->parts[i];
  if (!cores || !machine->parts[0])
    return domains;
  int core = index % cores;
  int sockets = machine->parts[0];
  if (machine->deals_round_sockets)
    core = core % sockets * (cores / sockets) + core / sockets;
  for (size_t i = 0; i < LENGTH(machine->parts) && machine->parts[i]; i++) {
    cores /= machine->parts[i];
    domains.numbers[i] = (uint16_t)(1 + core / cores);
    core %= cores;
  }
  return domains;
}

/* The caller frees them. */
static struct place *places_of(const struct scenario *scenario) {
  struct place *places = allocate((size_t)scenario->size * sizeof *places);
  int *ranks_on_host = allocate((size_t)scenario->size * sizeof *ranks_on_host);
  for (int rank = 0; rank < scenario->size; rank++) {
    int host = scenario_host(scenario, rank);
    places[rank] =
        (struct place){(uint64_t)host, domains_of(&scenario->machine, ranks_on_host[host]++)};
  }
  free(ranks_on_host);
  return places;
}

void scenario_selector(const struct scenario *scenario, struct selector *selector) {
  *selector = (struct selector){.preferences.deterministic = scenario->deterministic,
                                .stripes = scenario->stripes};
  const struct algorithm *const *algorithms = algorithm_table[scenario->collective];
  for (int index = 0; algorithms[index]; index++)
    if (algorithms[index] == scenario->algorithm)
      selector->preferences.forced[scenario->collective] = (uint8_t)(index + 1);
  struct place *places = places_of(scenario);
  struct link_model network = scenario->uses_fabric ? ofi_transport.link : tcp_transport.link;
  network.lookahead_bytes = size_max(scenario->lookahead_bytes, ofi_transport.link.lookahead_bytes);
  struct link_model local = shm_transport.link;
  if (scenario->cached_chunk_bytes)
    local.cached_chunk_bytes = scenario->cached_chunk_bytes;
  CHECK(topology_init(&selector->topology, scenario->size, places,
                      scenario->is_oversubscribed ? 4 : 1, (struct link_models){local, network}));
  free(places);
}

/* How many elements go from one rank to another, or into its result. */
static size_t count_between(const struct scenario *scenario, int from, int to) {
  bool by_sender = shape_of(scenario, OUTPUT) == UNEVEN_BLOCKS;
  bool by_receiver = shape_of(scenario, INPUT) == UNEVEN_BLOCKS;
  size_t count = scenario->collective == COLLECTIVE_BARRIER ? 0 : scenario->count;
  size_t counts[] = {count, count / 3, 0, count - count / 4, size_min(count, 1)};
  return counts[(size_t)(by_sender * from + by_receiver * 2 * to) % LENGTH(counts)];
}

/* Uneven blocks are laid out in reverse order, with gaps between them. */
static struct blocks blocks_of(const struct scenario *scenario, enum side side, int rank,
                               size_t *arrays) {
  size_t size = (size_t)scenario->size;
  size_t count = count_between(scenario, rank, rank);
  if (shape_of(scenario, side) != UNEVEN_BLOCKS)
    return (struct blocks){.longest = count, .total = count * blocks_in(scenario, side, rank)};
  if (!blocks_in(scenario, side, rank))
    return (struct blocks){0};
  struct blocks blocks = {.counts = arrays, .offsets = arrays + size};
  for (int peer = 0; peer < scenario->size; peer++) {
    arrays[peer] =
        side == INPUT ? count_between(scenario, rank, peer) : count_between(scenario, peer, rank);
    arrays[size + peer] = (size - 1 - peer) * (scenario->count + 1);
    blocks.longest = size_max(blocks.longest, arrays[peer]);
    blocks.total += arrays[peer];
  }
  return blocks;
}

struct call scenario_call(const struct scenario *scenario, int rank, size_t *arrays) {
  const struct collective_traits *traits = &collective_traits[scenario->collective];
  size_t element_size = type_size(scenario->type);
  ecclRedOp_t op = scenario->averages && !scenario->scales ? ecclAvg : ecclSum;
  struct call call = {
      .signature = {.collective = (uint8_t)scenario->collective,
                    .root = traits->has_root ? scenario->root : 0,
                    .type = (uint8_t)scenario->type,
                    .op = traits->reduces && scenario->scales ? SIGNATURE_PREMUL_SUM : op},
      .rank = rank,
      .size = scenario->size,
      .input = simulated_address(SIM_INPUT, 0),
      .output = simulated_address(SIM_OUTPUT, 0),
      .input_blocks = blocks_of(scenario, INPUT, rank, arrays),
      .output_blocks = blocks_of(scenario, OUTPUT, rank, arrays + 2 * scenario->size),
      .element_size = element_size,
      .accumulator_size =
          traits->reduces ? type_accumulator_size(scenario->type, op) : element_size};
  if (scenario->width) {
    call.signature.op =
        scenario->commutes ? SIGNATURE_COMMUTING_FUNCTION : SIGNATURE_ORDERED_FUNCTION;
    call.signature.width = scenario->width;
    call.accumulator_size = call.element_size = element_size *= scenario->width;
  }
  call.in_place = scenario->in_place && call.input_blocks.total && call.output_blocks.total;
  if (!call.in_place)
    return call;
  call.input = call.output;
  if (shape_of(scenario, INPUT) == WHOLE && shape_of(scenario, OUTPUT) != WHOLE)
    call.input = (char *)call.output + block_offset(&call.output_blocks, rank) * element_size;
  if (shape_of(scenario, INPUT) != WHOLE && shape_of(scenario, OUTPUT) == WHOLE)
    call.output = (char *)call.output + block_offset(&call.input_blocks, rank) * element_size;
  return call;
}

struct choice scenario_choice(const struct scenario *scenario, int rank) {
  struct selector selector;
  scenario_selector(scenario, &selector);
  size_t *arrays = allocate(4 * (size_t)scenario->size * sizeof *arrays);
  struct call call = scenario_call(scenario, rank, arrays);
  struct choice choice = selector_choose(&selector, &call);
  topology_free(&selector.topology);
  free(arrays);
  return choice;
}

static size_t rounds_of(const struct scenario *scenario, struct selector *selector) {
  size_t *arrays = allocate(4 * (size_t)scenario->size * sizeof *arrays);
  struct call call = scenario_call(scenario, 0, arrays);
  size_t rounds = selector_choose(selector, &call).algorithm == scenario->algorithm;
  struct plan plan = {.call = &call};
  for (; rounds && call.planner(&plan, &call, rounds - 1); rounds++)
    plan.count = 0;
  plan_free(&plan);
  free(arrays);
  return rounds;
}

size_t scenario_count_for(struct scenario scenario, size_t times) {
  struct selector selector;
  scenario_selector(&scenario, &selector);
  scenario.count = 1;
  size_t shortest = rounds_of(&scenario, &selector);
  while (scenario.collective != COLLECTIVE_BARRIER && times > 1 &&
         rounds_of(&scenario, &selector) < times * shortest)
    scenario.count += scenario.count / 2 + 100;
  topology_free(&selector.topology);
  return shortest ? scenario.count : 0;
}

/* ---- Contents ---- */

static size_t output_offset(const void *buffer) {
  return (size_t)((const char *)buffer - simulated_address(SIM_OUTPUT, 0));
}

static void fill(const struct scenario *scenario, struct simulated_rank *self) {
  const struct call *call = &self->call;
  struct symbolic_buffer *buffer = &self->buffers[call->in_place ? SIM_OUTPUT : SIM_INPUT];
  size_t start = call->in_place ? output_offset(call->input) : 0;
  for (int block = 0; block < blocks_in(scenario, INPUT, call->rank); block++) {
    struct extent extent = {.bytes = block_count(&call->input_blocks, block) * call->element_size,
                            .position = block * scenario->count,
                            .terms = weight_of(call->rank, false),
                            .order = weight_of(call->rank, false),
                            .element_size = (uint16_t)call->element_size,
                            .first_rank = (uint16_t)call->rank,
                            .end_rank = (uint16_t)(call->rank + 1)};
    if (extent.bytes)
      symbolic_buffer_write(buffer,
                            start + block_offset(&call->input_blocks, block) * call->element_size,
                            &extent, 1);
  }
  self->output_start = self->output_end = output_offset(call->output);
  self->output_end +=
      call->element_size * (call->output_blocks.counts ? call->size * (scenario->count + 1) - 1
                                                       : call->output_blocks.total);
}

/* Element i is the sum of the first i ranks. The caller frees them. */
static struct extent *sums_in_rank_order(const struct scenario *scenario) {
  struct extent *sums = allocate(((size_t)scenario->size + 1) * sizeof *sums);
  for (int rank = 0; rank < scenario->size; rank++) {
    uint64_t weight = weight_of(rank, scenario->scales);
    bool needs_order = scenario->width && !scenario->commutes;
    sums[rank + 1] = (struct extent){.terms = sums[rank].terms + weight,
                                     .order = rank ? order_of(sums[rank].order, weight) : weight,
                                     .end_rank = (uint16_t)(needs_order ? rank + 1 : 0),
                                     .is_final = true};
  }
  return sums;
}

/* Returns a hash of the block's bits. */
static uint64_t check_block(struct simulation *simulation, int rank, int block,
                            struct extent expected, bool is_ordered, struct extent_list *list) {
  struct simulated_rank *self = &simulation->ranks[rank];
  const struct call *call = &self->call;
  size_t count = block_count(&call->output_blocks, block);
  size_t start =
      self->output_start + block_offset(&call->output_blocks, block) * call->element_size;
  if (!count)
    return 0;
  symbolic_buffer_read(&self->buffers[SIM_OUTPUT], start, count * call->element_size, list);
  uint64_t bits = 0;
  for (const struct extent *extent = list->extents; extent < list->extents + list->count;
       extent++) {
    if (extent->element_size != call->element_size || extent->terms != expected.terms ||
        extent->position != expected.position || extent->is_final != expected.is_final)
      simulation_fault(simulation, rank, "has a wrong result in block %d", block);
    if ((is_ordered && extent->order != expected.order) ||
        (expected.end_rank && extent->end_rank != expected.end_rank))
      simulation_fault(simulation, rank, "has a result that is not reduced in rank order");
    expected.position += extent->bytes / call->element_size;
    bits = order_of(order_of(bits, extent->order), extent->bytes);
  }
  if (call->output_blocks.counts && !call->in_place) {
    symbolic_buffer_read(&self->buffers[SIM_OUTPUT], start + count * call->element_size, 1, list);
    if (list->extents->element_size)
      simulation_fault(simulation, rank, "has written past the end of block %d", block);
  }
  return bits;
}

static void check_results(const struct scenario *scenario, struct simulation *simulation,
                          bool is_ordered) {
  struct extent *sums = sums_in_rank_order(scenario);
  struct extent_list list = {0};
  uint64_t first_bits = 0;
  for (int rank = 0; rank < scenario->size; rank++) {
    for (int block = 0; block < blocks_in(scenario, OUTPUT, rank); block++) {
      uint64_t source =
          weight_of(shape_of(scenario, OUTPUT) == WHOLE ? scenario->root : block, false);
      struct extent expected = collective_traits[scenario->collective].reduces
                                   ? sums[call_terms(&simulation->ranks[rank].call)]
                                   : (struct extent){.terms = source, .order = source};
      expected.position = shape_of(scenario, INPUT) == WHOLE ? 0 : rank * scenario->count;
      uint64_t bits = check_block(simulation, rank, block, expected, is_ordered, &list);
      if (rank == 0)
        first_bits = bits;
      if (scenario->collective == COLLECTIVE_ALL_REDUCE && bits != first_bits)
        simulation_fault(simulation, rank, "has other bits than rank 0");
    }
    for (int peer = 0; scenario->collective == COLLECTIVE_BARRIER && peer < scenario->size; peer++)
      if (!simulation->ranks[rank].clock[peer])
        simulation_fault(simulation, rank, "leaves without having heard of rank %d", peer);
  }
  free(list.extents);
  free(sums);
}

/* ---- Running ---- */

static void tally(const struct simulation *simulation, struct outcome *outcome) {
  size_t(*traffic)[2] = allocate((size_t)simulation->size * sizeof *traffic);
  size_t(*to_socket)[MAX_SOCKETS + 1] = allocate((size_t)simulation->size * sizeof *to_socket);
  for (const struct simulated_rank *self = simulation->ranks;
       self < simulation->ranks + simulation->size; self++) {
    outcome->steps += self->steps;
    outcome->peers = (int)size_max(outcome->peers, self->peers);
    outcome->hops = (int)size_max(outcome->hops, self->hops);
    outcome->hosts = (int)size_max(outcome->hosts, self->host + 1);
    outcome->bytes_moved = size_max(outcome->bytes_moved, self->bytes_moved);
    size_t sent = traffic[self->host][0] += self->bytes_to_network;
    size_t received = traffic[self->host][1] += self->bytes_from_network;
    outcome->network_bytes = size_max(outcome->network_bytes, size_max(sent, received));
    outcome->socket_bytes = size_max(outcome->socket_bytes, to_socket[self->host][self->socket] +=
                                                            self->bytes_from_other_socket);
    for (int level = 0; level <= MAX_LEVELS; level++)
      outcome->sources_at_one_level =
          (int)size_max(outcome->sources_at_one_level, self->sources_by_level[level]);
  }
  free(to_socket);
  free(traffic);
}

static void report(const struct scenario *scenario, const char *fault, struct outcome *outcome) {
  static const char *const placements[PLACEMENTS] = {"one host", "one rank a host", "full hosts",
                                                     "interleaved", "uneven"};
  snprintf(outcome->fault, sizeof outcome->fault,
           "%s:%s of %zu %s on %d ranks (%s, %d), root %d%s%s%s: %s",
           collective_traits[scenario->collective].name, outcome->algorithm->name, scenario->count,
           type_name(scenario->type), scenario->size, placements[scenario->placement],
           scenario->ranks_per_host, scenario->root, scenario->in_place ? ", in place" : "",
           scenario->scales ? ", scaled" : "",
           scenario->is_oversubscribed ? ", oversubscribed" : "", fault);
}

struct outcome scenario_run(const struct scenario *scenario) {
  struct outcome outcome = {0};
  struct selector selector;
  struct simulation simulation;
  scenario_selector(scenario, &selector);
  simulation_init(&simulation, scenario->size,
                  scenario->size <= MAX_RANKS_WITH_CLOCKS ||
                      scenario->collective == COLLECTIVE_BARRIER);
  struct place *places = places_of(scenario);
  size_t words = 4 * (size_t)scenario->size;
  size_t *arrays = allocate((size_t)scenario->size * words * sizeof *arrays);
  for (int rank = 0; rank < scenario->size; rank++) {
    struct simulated_rank *self = &simulation.ranks[rank];
    self->call = scenario_call(scenario, rank, arrays + rank * words);
    self->host = scenario_host(scenario, rank);
    self->socket = places[rank].domains.numbers[0];
    outcome.algorithm = selector_choose(&selector, &self->call).algorithm;
    if (self->call.planner != simulation.ranks->call.planner && !scenario->faulty_planner)
      simulation_fault(&simulation, rank, "chooses another algorithm than rank 0");
    if (scenario->faulty_planner)
      self->call.planner = scenario->faulty_planner;
    for (int buffer = 0; buffer < SIM_BUFFERS; buffer++)
      self->buffers[buffer].page_size =
          buffer < SIM_SCRATCH ? BLOCKS_PER_PAGE * (scenario->count + 1) * self->call.element_size
                               : SCRATCH_BYTES;
    fill(scenario, self);
  }
  CHECK(outcome.algorithm);
  /* Stripes have no order. The last goes first here, which no rank's own thread ever does. */
  for (int stripe = outcome.stripes = simulation.ranks->call.stripes; stripe-- > 0;) {
    for (int rank = 0; rank < scenario->size; rank++)
      call_select_stripe(&simulation.ranks[rank].call, stripe);
    simulation_run(&simulation);
  }
  if (!*simulation.fault)
    check_results(scenario, &simulation, scenario->deterministic || !outcome.algorithm->reorders);
  if (*simulation.fault)
    report(scenario, simulation.fault, &outcome);
  tally(&simulation, &outcome);
  simulation_free(&simulation);
  topology_free(&selector.topology);
  free(arrays);
  free(places);
  return outcome;
}
