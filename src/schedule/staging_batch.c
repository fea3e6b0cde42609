#include "schedule/staging_batch.h"

#include <stdlib.h>
#include <string.h>

/* Steps mostly reuse what the last few touched. Missing a reuse only costs room, or a needless
 * fetch. */
#define LOOK_BACK 4

static uintptr_t start_of(const ecclDeviceCopy_t *range) {
  return (uintptr_t)range->device;
}

static uintptr_t end_of(const ecclDeviceCopy_t *range) {
  return start_of(range) + range->bytes;
}

/* ---- Filling ---- */

/* The device bytes of a span. Scratch memory is on the host, and so has none. */
static ecclDeviceCopy_t range_of(const struct call *call, struct span span) {
  if (span_is_scratch(span))
    return (ecclDeviceCopy_t){0};
  char *buffer = span.buffer == BUFFER_INPUT ? (char *)call->input : call->output;
  return (ecclDeviceCopy_t){NULL, buffer + span.offset, span_bytes(call, span)};
}

static ecclDeviceCopy_t read_by(const struct call *call, const struct step *step) {
  return step->kind == STEP_RECEIVE ? (ecclDeviceCopy_t){0} : range_of(call, step->from);
}

static ecclDeviceCopy_t written_by(const struct call *call, const struct step *step) {
  return step_sends(step) ? (ecclDeviceCopy_t){0} : range_of(call, step->to);
}

static bool covers(const ecclDeviceCopy_t *outer, const ecclDeviceCopy_t *inner) {
  return start_of(outer) <= start_of(inner) && end_of(inner) <= end_of(outer);
}

static bool is_recent(const struct copies *copies, const ecclDeviceCopy_t *range) {
  for (size_t back = 1; back <= size_min(copies->count, LOOK_BACK); back++)
    if (covers(&copies->list[copies->count - back], range))
      return true;
  return false;
}

static bool is_staged(const struct staging_batch *batch, const ecclDeviceCopy_t *range) {
  return !range->bytes || is_recent(&batch->stores, range) || is_recent(&batch->fetches, range);
}

static size_t room_for(ecclDeviceCopy_t range) {
  return round_up(range.bytes, CACHE_LINE);
}

void batch_open(struct staging_batch *batch, const struct call *call, size_t room) {
  batch->call = call;
  batch->room = room;
  batch->step_count = batch->fetches.count = batch->stores.count = 0;
}

bool batch_has_room(const struct staging_batch *batch, const struct plan *plan) {
  size_t bytes = 0;
  for (size_t i = 0; i < plan->count; i++)
    bytes += room_for(read_by(batch->call, &plan->steps[i])) +
             room_for(written_by(batch->call, &plan->steps[i]));
  return bytes <= batch->room && batch->step_count + plan->count <= BATCH_STEPS;
}

bool batch_add(struct staging_batch *batch, const struct step *step) {
  ecclDeviceCopy_t read = read_by(batch->call, step);
  ecclDeviceCopy_t written = written_by(batch->call, step);
  if (step->kind == STEP_COPY && read.bytes && written.bytes && read.device == written.device)
    return true;
  bool fetches = !is_staged(batch, &read);
  size_t bytes = fetches ? room_for(read) : 0;
  if (!is_staged(batch, &written) && !covers(&read, &written))
    bytes += room_for(written);
  if (bytes > batch->room || batch->step_count == BATCH_STEPS)
    return false;
  batch->room -= bytes;
  batch->steps[batch->step_count++] = *step;
  if (fetches)
    batch->fetches.list[batch->fetches.count++] = read;
  if (written.bytes)
    batch->stores.list[batch->stores.count++] = written;
  return true;
}

/* ---- Sealing ---- */

static int compare_starts(const void *a, const void *b) {
  return (start_of(a) > start_of(b)) - (start_of(a) < start_of(b));
}

static void sort_and_merge(struct copies *copies) {
  qsort(copies->list, copies->count, sizeof *copies->list, compare_starts);
  size_t count = 0;
  for (const ecclDeviceCopy_t *next = copies->list; next < copies->list + copies->count; next++) {
    ecclDeviceCopy_t *last = count ? &copies->list[count - 1] : NULL;
    if (last && start_of(next) <= end_of(last))
      last->bytes = size_max(last->bytes, end_of(next) - start_of(last));
    else
      copies->list[count++] = *next;
  }
  copies->count = count;
}

static char *host_address_of(const struct copies *ranges, const ecclDeviceCopy_t *range) {
  size_t low = 0;
  for (size_t high = ranges->count; high - low > 1;) {
    size_t middle = (low + high) / 2;
    *(start_of(&ranges->list[middle]) <= start_of(range) ? &low : &high) = middle;
  }
  return (char *)ranges->list[low].host + (start_of(range) - start_of(&ranges->list[low]));
}

static void relocate_copies(struct copies *copies, const struct copies *ranges) {
  sort_and_merge(copies);
  for (size_t i = 0; i < copies->count; i++)
    copies->list[i].host = host_address_of(ranges, &copies->list[i]);
}

static void relocate_span(const struct staging_batch *batch, const char *memory,
                          struct span *span) {
  ecclDeviceCopy_t range = range_of(batch->call, *span);
  if (!span_is_scratch(*span))
    span->offset = range.bytes ? (size_t)(host_address_of(&batch->ranges, &range) - memory) : 0;
}

void batch_seal(struct staging_batch *batch, char *memory, size_t offset) {
  struct copies *ranges = &batch->ranges;
  ranges->count = batch->fetches.count + batch->stores.count;
  memcpy(ranges->list, batch->fetches.list, batch->fetches.count * sizeof *ranges->list);
  memcpy(ranges->list + batch->fetches.count, batch->stores.list,
         batch->stores.count * sizeof *ranges->list);
  sort_and_merge(ranges);
  for (size_t i = 0; i < ranges->count; i++) {
    ranges->list[i].host = memory + offset;
    offset += room_for(ranges->list[i]);
  }
  relocate_copies(&batch->fetches, ranges);
  relocate_copies(&batch->stores, ranges);
  for (struct step *step = batch->steps; step < batch->steps + batch->step_count; step++) {
    /* The reply may be received in a later batch, so its address is not known yet. */
    if (step->kind == STEP_SEND_FOR_REPLY) {
      step->kind = STEP_SEND;
      step->to = step->from;
    }
    relocate_span(batch, memory, &step->from);
    relocate_span(batch, memory, &step->to);
  }
}

bool batch_depends_on(const struct staging_batch *later, const struct staging_batch *earlier) {
  const ecclDeviceCopy_t *range = later->ranges.list;
  const ecclDeviceCopy_t *store = earlier->stores.list;
  while (range < later->ranges.list + later->ranges.count &&
         store < earlier->stores.list + earlier->stores.count) {
    if (end_of(range) <= start_of(store))
      range++;
    else if (end_of(store) <= start_of(range))
      store++;
    else
      return true;
  }
  return false;
}
