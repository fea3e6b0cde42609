#include "collectives/ring.h"

/* What one rail moves in one stage. `block` is -1 if the owner is too small to have this stripe. */
struct rail_work {
  int stripe, block;
  size_t index;
  int rail_leader;
};

static int owner_stage(const struct ring *ring) {
  return ring->call->topology->subgroups - 1;
}

static int first_stage(const struct ring *ring) {
  return ring->reduces ? 0 : owner_stage(ring);
}

static int last_stage(const struct ring *ring) {
  return ring->gathers ? 2 * owner_stage(ring) : owner_stage(ring);
}

static struct rail_work work_of(const struct ring *ring, size_t iteration, int stage, int rail) {
  const struct call *call = ring->call;
  size_t position = iteration * (size_t)rails_of(call->topology) + (size_t)rail;
  int stripe = (int)(position % (size_t)ring->stripes);
  int owner = subgroup_after(call, own_subgroup(call), -(stage + 1) % call->topology->subgroups);
  struct ranks members = subgroup_ranks(call, owner);
  int block = stripe < members.count ? members.list[stripe] : -1;
  return (struct rail_work){
      stripe, ring->reduces && ring->gathers ? owner * ring->stripes + stripe : block,
      position / (size_t)ring->stripes, subgroup_member(call, own_subgroup(call), stripe)};
}

static int neighbour(const struct call *call, int distance, const struct rail_work *work) {
  return subgroup_member(call, subgroup_after(call, own_subgroup(call), distance), work->stripe);
}

static void lead(struct plan *plan, const struct ring *ring, int stage,
                 const struct rail_work *work) {
  const struct call *call = ring->call;
  struct span result = output_chunk(call, ring->gathers ? work->block : 0, work->index);
  struct span outgoing = result;
  if (stage > owner_stage(ring)) {
    plan_receive(plan, neighbour(call, -1, work), result);
  } else if (!ring->reduces) {
    plan_copy(plan, input_chunk(call, 0, work->index), result);
  } else {
    struct span own = subgroup_reduce(plan, call, input_chunk(call, work->block, work->index));
    if (stage < owner_stage(ring))
      outgoing = stage ? plan_scratch(plan, SCRATCH_RESULT, own, true) : own;
    if (stage > 0)
      plan_reduce(plan, both(neighbour(call, -1, work), call->rank), own, outgoing);
  }
  if (stage < last_stage(ring))
    plan_send(plan, only(neighbour(call, 1, work)), outgoing);
  if (ring->gathers && stage >= owner_stage(ring))
    subgroup_broadcast(plan, call, call->rank, result);
}

/* A rank first contributes to the rails that others lead, then leads its own rails, and receives
 * the other leaders' results last. In that order the leaders work in parallel. */
static void plan_stage(struct plan *plan, const struct ring *ring, size_t iteration, int stage) {
  const struct call *call = ring->call;
  enum { CONTRIBUTE, LEAD, FOLLOW, PASSES };
  for (int pass = 0; pass < PASSES; pass++) {
    for (int rail = 0; rail < rails_of(call->topology); rail++) {
      struct rail_work work = work_of(ring, iteration, stage, rail);
      if (work.block < 0 || (work.rail_leader == call->rank) != (pass == LEAD))
        continue;
      if (pass == LEAD)
        lead(plan, ring, stage, &work);
      else if (pass == CONTRIBUTE && ring->reduces && stage <= owner_stage(ring))
        subgroup_contribute(plan, work.rail_leader, input_chunk(call, work.block, work.index));
      else if (pass == FOLLOW && ring->gathers && stage >= owner_stage(ring))
        subgroup_broadcast(plan, call, work.rail_leader,
                           output_chunk(call, work.block, work.index));
    }
  }
}

static bool has_iteration(const struct ring *ring, size_t iteration) {
  size_t index = iteration * (size_t)rails_of(ring->call->topology) / (size_t)ring->stripes;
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
  return (struct cost_terms){.hops = others ? stages : 0,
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
