#include "stream/failed_outputs.h"

static uintptr_t end_of(struct extent extent) {
  return (uintptr_t)extent.start + extent.bytes;
}

static bool covers(struct extent outer, struct extent inner) {
  return (uintptr_t)outer.start <= (uintptr_t)inner.start && end_of(inner) <= end_of(outer);
}

static void remove_covered(struct failed_outputs *set, struct extent extent) {
  for (int i = set->count - 1; i >= 0; i--)
    if (covers(extent, set->extents[i]))
      set->extents[i] = set->extents[--set->count];
}

static void add(struct failed_outputs *set, struct extent extent) {
  remove_covered(set, extent);
  if (set->count == (int)ARRAY_LENGTH(set->extents)) {
    struct extent last = set->extents[--set->count];
    uintptr_t end = size_max(end_of(last), end_of(extent));
    if ((uintptr_t)last.start < (uintptr_t)extent.start)
      extent.start = last.start;
    extent.bytes = end - (uintptr_t)extent.start;
  }
  set->extents[set->count++] = extent;
}

void failed_outputs_update(struct failed_outputs *set, const struct operation *operation,
                           bool has_failed) {
  for (size_t call = 0; call < operation->call_count; call++) {
    struct extent output = operation->calls[call].output;
    if (output.bytes)
      (has_failed ? add : remove_covered)(set, output);
  }
}

void failed_outputs_merge(struct failed_outputs *set, const struct failed_outputs *other) {
  for (int i = 0; i < other->count; i++)
    add(set, other->extents[i]);
}

bool failed_outputs_are_read(const struct failed_outputs *set, const struct operation *operation) {
  for (size_t call = 0; call < operation->call_count; call++) {
    struct extent input = operation->calls[call].input;
    for (const struct extent *bad = set->extents; bad < set->extents + set->count; bad++)
      if (bytes_overlap(input.start, input.bytes, bad->start, bad->bytes))
        return true;
  }
  return false;
}
