#include "collectives/ring.h"

/* A track's work in one stage. */
struct piece {
  int lane, block; /* -1 where a small island has no block */
  size_t index;
  int rail_leader;
};

static int home_stage(const struct ring *ring) {
  return ring->call->topology->subgroups - 1;
}

static int first_stage(const struct ring *ring) {
  return ring->reduces ? 0 : home_stage(ring);
}

static int last_stage(const struct ring *ring) {
  return ring->spreads ? 2 * home_stage(ring) : home_stage(ring);
}

static struct piece piece_of(const struct ring *ring, size_t lap, int stage, int rail) {
  const struct call *call = ring->call;
  size_t slot = lap * (size_t)rails_of(call->topology) + (size_t)rail;
  int lane = (int)(slot % (size_t)ring->lanes);
  int home = subgroup_after(call, own_subgroup(call), -(stage + 1) % call->topology->subgroups);
  struct ranks members = subgroup_ranks(call, home);
  int block = lane < members.count ? members.list[lane] : -1;
  return (struct piece){lane, ring->reduces && ring->spreads ? home * ring->lanes + lane : block,
                        slot / (size_t)ring->lanes,
                        subgroup_member(call, own_subgroup(call), lane)};
}

static int neighbour(const struct call *call, int distance, const struct piece *piece) {
  return subgroup_member(call, subgroup_after(call, own_subgroup(call), distance), piece->lane);
}

static void carry(struct plan *plan, const struct ring *ring, int stage,
                  const struct piece *piece) {
  const struct call *call = ring->call;
  struct span result = output_chunk(call, ring->spreads ? piece->block : 0, piece->index);
  struct span cargo = result;
  if (stage > home_stage(ring)) {
    plan_receive(plan, neighbour(call, -1, piece), result);
  } else if (!ring->reduces) {
    plan_copy(plan, input_chunk(call, 0, piece->index), result);
  } else {
    struct span own = subgroup_reduce(plan, call, input_chunk(call, piece->block, piece->index));
    if (stage < home_stage(ring))
      cargo = stage ? plan_scratch(plan, SCRATCH_RESULT, own, true) : own;
    if (stage > 0)
      plan_reduce(plan, both(neighbour(call, -1, piece), call->rank), own, cargo);
  }
  if (stage < last_stage(ring))
    plan_send(plan, only(neighbour(call, 1, piece)), cargo);
  if (ring->spreads && stage >= home_stage(ring))
    subgroup_share(plan, call, call->rank, result);
}

/* A rank contributes to all tracks before it carries its own, and takes the others' results last,
 * so that the carriers work side by side. */
static void plan_stage(struct plan *plan, const struct ring *ring, size_t lap, int stage) {
  const struct call *call = ring->call;
  enum { CONTRIBUTE, CARRY, TAKE, PASSES };
  for (int pass = 0; pass < PASSES; pass++) {
    for (int rail = 0; rail < rails_of(call->topology); rail++) {
      struct piece piece = piece_of(ring, lap, stage, rail);
      if (piece.block < 0 || (piece.rail_leader == call->rank) != (pass == CARRY))
        continue;
      if (pass == CARRY)
        carry(plan, ring, stage, &piece);
      else if (pass == CONTRIBUTE && ring->reduces && stage <= home_stage(ring))
        subgroup_contribute(plan, piece.rail_leader, input_chunk(call, piece.block, piece.index));
      else if (pass == TAKE && ring->spreads && stage >= home_stage(ring))
        subgroup_share(plan, call, piece.rail_leader, output_chunk(call, piece.block, piece.index));
    }
  }
}

bool ring_plan_round(struct plan *plan, const struct ring *ring, size_t round) {
  const struct call *call = ring->call;
  size_t links = size_max((size_t)(last_stage(ring) - first_stage(ring)), 1);
  size_t lap = round / links;
  int stage = first_stage(ring) + 1 + (int)(round % links);
  size_t next_index = (lap + 1) * (size_t)rails_of(call->topology) / (size_t)ring->lanes;
  bool has_next_lap = next_index == 0 || has_chunk_after(call, next_index - 1);
  if (round == 0)
    plan_stage(plan, ring, 0, first_stage(ring));
  /* A first stage only sends and a last only receives. Overlapping them keeps the links busy. */
  if (stage == last_stage(ring) && has_next_lap)
    plan_stage(plan, ring, lap + 1, first_stage(ring));
  plan_stage(plan, ring, lap, stage);
  return stage < last_stage(ring) || has_next_lap;
}

struct load ring_load(const struct topology *topology, double total_bytes, double times) {
  double links = times * (topology->subgroups - 1);
  return (struct load){.hops = links,
                       .transfers = 2 * links,
                       .block_bytes = total_bytes / topology->size,
                       .blocks_moved = 2 * links,
                       .busy_ranks = topology->size};
}

struct load ring_local_load(const struct topology *topology, double total_bytes, double times) {
  double others = topology->largest_subgroup - 1;
  double stages = times * topology->subgroups;
  return (struct load){.hops = others ? stages : 0,
                       .transfers = 2 * stages * others,
                       .block_bytes = total_bytes / topology->size,
                       .blocks_moved = 1.5 * stages * others,
                       .busy_ranks = topology->size};
}

struct load ring_blocks_load(const struct topology *topology, double bytes) {
  return ring_load(topology, bytes * topology->size, 1);
}

struct load ring_blocks_local_load(const struct topology *topology, double bytes) {
  return ring_local_load(topology, bytes * topology->size, 1);
}
