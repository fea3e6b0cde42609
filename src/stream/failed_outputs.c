#include "stream/failed_outputs.h"

#include "stream/fusion.h"

static uintptr_t end_of(struct extent extent) {
  return (uintptr_t)extent.start + extent.bytes;
}

static bool covers(struct extent outer, struct extent inner) {
  return (uintptr_t)outer.start <= (uintptr_t)inner.start && end_of(inner) <= end_of(outer);
}

static void remove_covered(struct failed_outputs *memory, struct extent extent) {
  for (int i = memory->count - 1; i >= 0; i--)
    if (covers(extent, memory->extents[i]))
      memory->extents[i] = memory->extents[--memory->count];
}

static void add(struct failed_outputs *memory, struct extent extent) {
  remove_covered(memory, extent);
  if (memory->count == (int)ARRAY_LENGTH(memory->extents)) {
    struct extent last = memory->extents[--memory->count];
    uintptr_t end = size_max(end_of(last), end_of(extent));
    if ((uintptr_t)last.start < (uintptr_t)extent.start)
      extent.start = last.start;
    extent.bytes = end - (uintptr_t)extent.start;
  }
  memory->extents[memory->count++] = extent;
}

void failed_outputs_update(struct failed_outputs *memory, const struct operation *operation,
                           bool has_failed) {
  for (size_t call = 0; call < fusion_call_count(operation); call++) {
    struct extent output = fusion_buffer(operation, call, true);
    if (output.bytes)
      (has_failed ? add : remove_covered)(memory, output);
  }
}

void failed_outputs_merge(struct failed_outputs *memory, const struct failed_outputs *other) {
  for (int i = 0; i < other->count; i++)
    add(memory, other->extents[i]);
}

bool failed_outputs_are_read(const struct failed_outputs *memory,
                             const struct operation *operation) {
  for (size_t call = 0; call < fusion_call_count(operation); call++) {
    struct extent input = fusion_buffer(operation, call, false);
    for (const struct extent *bad = memory->extents; bad < memory->extents + memory->count; bad++)
      if (bytes_overlap(input.start, input.bytes, bad->start, bad->bytes))
        return true;
  }
  return false;
}
