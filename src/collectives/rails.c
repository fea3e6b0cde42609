#include "collectives/rails.h"

/* A rank contributes to all tracks before it carries its own, and takes the others' results last,
 * so that the carriers work side by side. */
bool tracks_plan_round(struct plan *plan, const struct call *call, size_t round, track_work *carry,
                       track_work *take) {
  int tracks = tracks_of(call->layout);
  size_t first = round * (size_t)tracks;
  for (int track = 0; track < tracks; track++)
    if (carrier_of(call, track) != call->rank)
      island_contribute(plan, carrier_of(call, track), input_chunk(call, 0, first + (size_t)track));
  for (int track = 0; track < tracks; track++)
    if (carrier_of(call, track) == call->rank)
      carry(plan, call, track, first + (size_t)track);
  for (int track = 0; track < tracks; track++)
    if (carrier_of(call, track) != call->rank)
      take(plan, call, track, first + (size_t)track);
  return has_chunk_after(call, first + (size_t)tracks - 1);
}

double tracks_carriers(const struct layout *layout, double bytes) {
  double most = (double)carriers_of(layout);
  double chunks = bytes / (double)cost_chunk_bytes(layout);
  if (chunks < 1)
    return 1;
  return chunks < most ? chunks : most;
}

struct load tracks_local_load(const struct layout *layout, double bytes) {
  double others = layout->largest_island - 1;
  double carriers = tracks_carriers(layout, bytes);
  if (others == 0)
    return (struct load){0};
  return (struct load){.hops = 2,
                       .transfers = 2 * (others + carriers - 1),
                       .block_bytes = bytes / carriers,
                       .blocks_moved = others + 2 * (carriers - 1),
                       .busy_ranks =
                           (carriers < others ? carriers + 1 : others + 1) * layout->islands};
}
