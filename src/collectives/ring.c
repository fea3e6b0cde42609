#include "collectives/ring.h"

#include "collectives/rails.h"

static int owner_stage(const struct ring *ring) {
  return ring->call->topology->subgroups - 1;
}

static int first_stage(const struct ring *ring) {
  return ring->reduces ? 0 : owner_stage(ring);
}

static int last_stage(const struct ring *ring) {
  return ring->gathers ? 2 * owner_stage(ring) : owner_stage(ring);
}

struct stage {
  const struct ring *ring;
  int number;
  struct span results[MAX_RAILS]; /* each rail's place in the output */
  struct rail rails[MAX_RAILS];   /* a rail's number is its slice */
  size_t indexes[MAX_RAILS];      /* of the chunks in their blocks */
};

static int neighbour(const struct call *call, int distance, const struct rail *rail) {
  return subgroup_member(call, subgroup_after(call, own_subgroup(call), distance), rail->number);
}

static void lead(struct plan *plan, const struct call *call, const struct rail *rail,
                 struct span own, const void *argument) {
  const struct stage *stage = argument;
  const struct ring *ring = stage->ring;
  struct span result = stage->results[rail - stage->rails];
  struct span outgoing = result;
  if (stage->number > owner_stage(ring)) {
    plan_receive(plan, neighbour(call, -1, rail), result);
  } else if (!ring->reduces) {
    plan_copy(plan, input_chunk(call, 0, stage->indexes[rail - stage->rails]), result);
  } else {
    if (stage->number < owner_stage(ring))
      outgoing = stage->number ? plan_scratch(plan, SCRATCH_RESULT, own, true) : own;
    if (stage->number > 0)
      plan_reduce(plan, both(neighbour(call, -1, rail), call->rank), own, outgoing);
  }
  if (stage->number < last_stage(ring))
    plan_send(plan, only(neighbour(call, 1, rail)), outgoing);
}

static void plan_stage(struct plan *plan, const struct ring *ring, size_t iteration, int number) {
  const struct call *call = ring->call;
  struct stage stage;
  stage.ring = ring;
  stage.number = number;
  int owner = subgroup_after(call, own_subgroup(call), -(number + 1) % call->topology->subgroups);
  size_t rails = (size_t)rails_of(call->topology);
  int count = 0;
  for (size_t position = iteration * rails; position < (iteration + 1) * rails; position++) {
    int slice = (int)(position % (size_t)ring->slices);
    size_t index = position / (size_t)ring->slices;
    int block = owner * ring->slices + slice;
    if (!ring->reduces || !ring->gathers) {
      /* A small owner lacks the higher slices. */
      if (slice >= subgroup_ranks(call, owner).count)
        continue;
      block = subgroup_member(call, owner, slice);
    }
    struct span result = output_chunk(call, ring->gathers ? block : 0, index);
    bool reduces = ring->reduces && number <= owner_stage(ring);
    bool gathers = ring->gathers && number >= owner_stage(ring);
    stage.results[count] = result;
    stage.indexes[count] = index;
    stage.rails[count++] = (struct rail){slice, rail_leader_of(call, slice),
                                         reduces ? input_chunk(call, block, index) : ABSENT_SPAN,
                                         gathers ? result : ABSENT_SPAN};
  }
  rails_plan(plan, call, stage.rails, count, lead, &stage);
}

static bool has_iteration(const struct ring *ring, size_t iteration) {
  size_t index = iteration * (size_t)rails_of(ring->call->topology) / (size_t)ring->slices;
  return index == 0 || has_chunk_after(ring->call, index - 1);
}

/* A round is one stage of several iterations, as many as keep a link busy until the next stage. */
bool ring_plan_round(struct plan *plan, const struct ring *ring, size_t round) {
  size_t links = size_max((size_t)(last_stage(ring) - first_stage(ring)), 1);
  size_t depth = rounds_ahead(ring->call, (size_t)rails_of(ring->call->topology));
  size_t first = round / links * depth;
  int stage = first_stage(ring) + 1 + (int)(round % links);
  for (size_t i = 0; round == 0 && i < depth && has_iteration(ring, i); i++)
    plan_stage(plan, ring, i, first_stage(ring));
  for (size_t i = first; i < first + depth && has_iteration(ring, i); i++) {
    /* The first stage only sends, and the last stage only receives. Overlapping the last stage with
     * a later iteration's first keeps the links busy. */
    if (stage == last_stage(ring) && has_iteration(ring, i + depth))
      plan_stage(plan, ring, i + depth, first_stage(ring));
    plan_stage(plan, ring, i, stage);
  }
  return stage < last_stage(ring) || has_iteration(ring, first + depth);
}

struct cost_terms ring_cost(const struct topology *topology, double total_bytes, double times) {
  double links = times * (topology->subgroups - 1);
  return (struct cost_terms){.hops = links,
                             .transfers = 2 * links,
                             .block_bytes = total_bytes / topology->size,
                             .blocks_moved = 2 * links,
                             .busy_ranks = topology->size};
}

struct cost_terms ring_local_cost(const struct topology *topology, double total_bytes,
                                  double times) {
  double others = topology->largest_subgroup - 1;
  double stages = times * topology->subgroups;
  return (struct cost_terms){.hops = others ? stages * topology_levels_in_subgroup(topology) : 0,
                             .transfers = 2 * stages * others,
                             .block_bytes = total_bytes / topology->size,
                             .blocks_moved = 1.5 * stages * others,
                             .busy_ranks = topology->size};
}

struct cost_terms ring_blocks_cost(const struct topology *topology, double bytes) {
  return ring_cost(topology, bytes * topology->size, 1);
}

struct cost_terms ring_blocks_local_cost(const struct topology *topology, double bytes) {
  return ring_local_cost(topology, bytes * topology->size, 1);
}
