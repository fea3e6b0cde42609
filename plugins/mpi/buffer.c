#include "buffer.h"

#include "packing.h"

#include <stdlib.h>

static int64_t count_of(const struct layout *layout, int block) {
  return layout->is_uneven ? numbers_at(layout->counts, block) : layout->count;
}

static int64_t displacement_of(const struct layout *layout, int block) {
  return layout->is_uneven ? numbers_at(layout->displacements, block) : block * layout->count;
}

/* The base may be MPI_BOTTOM, which is a null pointer. */
static char *address_of(const struct buffer *buffer, int64_t displacement) {
  uintptr_t distance = (uintptr_t)(displacement * buffer->datatype.extent);
  return (char *)((uintptr_t)buffer->layout->base + distance); // NOLINT(performance-no-int-to-ptr)
}

/* Displacements may be negative, and those of empty blocks may be anything. */
static bool describe_uneven(struct buffer *buffer, size_t *scratch) {
  const struct layout *layout = buffer->layout;
  if (!layout->counts.values || !layout->displacements.values)
    return false;
  buffer->counts = scratch;
  buffer->offsets = scratch + buffer->blocks;
  int64_t lowest = 0;
  for (int block = 0; block < buffer->blocks; block++) {
    if (count_of(layout, block) < 0)
      return false;
    buffer->counts[block] = (size_t)count_of(layout, block) * buffer->datatype.size;
    if (buffer->counts[block] && displacement_of(layout, block) < lowest)
      lowest = displacement_of(layout, block);
  }
  buffer->data = address_of(buffer, lowest);
  for (int block = 0; block < buffer->blocks; block++) {
    if (!buffer->counts[block]) {
      buffer->offsets[block] = 0;
    } else if (buffer->datatype.is_plain) {
      size_t elements = (size_t)(displacement_of(layout, block) - lowest);
      buffer->offsets[block] = elements * buffer->datatype.size;
    } else {
      buffer->offsets[block] = buffer->staged_bytes;
      buffer->staged_bytes += buffer->counts[block];
    }
  }
  return true;
}

bool buffer_describe(struct buffer *buffer, const struct layout *layout, int blocks,
                     size_t *scratch) {
  *buffer = (struct buffer){.data = (char *)layout->base, .layout = layout, .blocks = blocks};
  if (layout->base == MPI_IN_PLACE || layout->count < 0)
    return false;
  /* Some MPIs take any handle for an empty buffer, and the other ranks may give a proper one. */
  if (!layout->is_uneven && layout->count == 0)
    return true;
  if (!datatype_describe(layout->type, &buffer->datatype))
    return false;
  if (layout->is_uneven)
    return describe_uneven(buffer, scratch);
  buffer->block_bytes = (size_t)layout->count * buffer->datatype.size;
  if (!buffer->datatype.is_plain)
    buffer->staged_bytes = (size_t)blocks * buffer->block_bytes;
  return true;
}

bool buffer_allocate(struct buffer *buffer) {
  return !buffer->staged_bytes || (buffer->data = malloc(buffer->staged_bytes));
}

bool buffer_pack(const struct buffer *buffer, int first, int end) {
  for (int block = first; buffer->staged_bytes && block < end; block++)
    if (!packing_pack(&buffer->datatype, address_of(buffer, displacement_of(buffer->layout, block)),
                      (size_t)count_of(buffer->layout, block), buffer_block(buffer, block)))
      return false;
  return true;
}

bool buffer_unpack(const struct buffer *buffer) {
  for (int block = 0; buffer->staged_bytes && block < buffer->blocks; block++)
    if (!packing_unpack(&buffer->datatype,
                        address_of(buffer, displacement_of(buffer->layout, block)),
                        (size_t)count_of(buffer->layout, block), buffer_block(buffer, block)))
      return false;
  return true;
}

void buffer_free(struct buffer *buffer) {
  if (buffer->staged_bytes)
    free(buffer->data);
}
