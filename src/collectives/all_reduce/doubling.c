/* Recursive doubling: partners at distance 1, 2, 4, ... exchange partial results. log n hops of the
 * whole buffer: for small messages on many ranks. Ranks beyond the last power of two hand their
 * input to a partner first and get the result back last. */
#include "collectives/patterns.h"

static bool plan_round(struct plan *plan, const struct call *call, size_t round) {
  int rank = call->rank;
  int core = 1 << log2_down(call->size);
  struct span partial = plan_wide_operand(plan, input_chunk(call, 0, round));
  struct span scratch = plan_scratch(plan, partial, true);
  struct span result = output_chunk(call, 0, round);
  if (rank >= core) {
    plan_send(plan, only(rank - core), partial);
    plan_receive(plan, rank - core, result);
    return has_chunk_after(call, round);
  }

  bool has_extra = rank + core < call->size;
  if (has_extra) {
    plan_reduce(plan, both(rank, rank + core), partial, scratch);
    partial = scratch;
  }
  for (int distance = 1; distance < core; distance *= 2) {
    plan_send(plan, only(rank ^ distance), partial);
    plan_reduce(plan, both(rank, rank ^ distance), partial, 2 * distance < core ? scratch : result);
    partial = scratch;
  }
  if (has_extra)
    plan_send(plan, only(rank + core), result);
  return has_chunk_after(call, round);
}

static struct load load(const struct layout *layout, double bytes) {
  int exchanges = log2_down(layout->size);
  int extras = log2_up(layout->size) - exchanges;
  double transfers = 2 * exchanges + 4 * extras;
  return (struct load){.hops = exchanges + 2 * extras,
                       .transfers = transfers,
                       .block_bytes = bytes,
                       .blocks_moved = transfers,
                       .busy_ranks = layout->size};
}

const struct algorithm all_reduce_doubling = {.name = "doubling",
                                              .plan = plan_round,
                                              .load = load,
                                              .chunks_in_flight = 2,
                                              .sends_partials = true};
