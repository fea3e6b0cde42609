#include "buffer.h"

#include "call.h"
#include "packing.h"

#include <stdlib.h>
#include <string.h>

static int64_t count_of(const struct buffer_args *args, int block) {
  return args->is_uneven ? count_array_at(args->counts, block) : args->count;
}

static int64_t displacement_of(const struct buffer_args *args, int block) {
  return args->is_uneven ? count_array_at(args->displacements, block) : block * args->count;
}

/* The base may be MPI_BOTTOM, which is a null pointer. */
static char *address_of(const struct buffer *buffer, int64_t displacement) {
  uintptr_t distance = (uintptr_t)(displacement * buffer->datatype.extent);
  return (char *)((uintptr_t)buffer->args->base + distance); // NOLINT(performance-no-int-to-ptr)
}

/* Displacements may be negative, and the displacement of an empty block may have any value. */
static bool describe_uneven(struct buffer *buffer, size_t *scratch) {
  const struct buffer_args *args = buffer->args;
  if (!args->counts.values || !args->displacements.values)
    return false;
  buffer->counts = scratch;
  buffer->offsets = scratch + buffer->blocks;
  int64_t lowest = 0;
  for (int block = 0; block < buffer->blocks; block++) {
    if (count_of(args, block) < 0)
      return false;
    buffer->counts[block] = (size_t)count_of(args, block) * buffer->datatype.size;
    if (buffer->counts[block] && displacement_of(args, block) < lowest)
      lowest = displacement_of(args, block);
  }
  buffer->data = address_of(buffer, lowest);
  for (int block = 0; block < buffer->blocks; block++) {
    size_t elements = buffer->counts[block] ? (size_t)(displacement_of(args, block) - lowest) : 0;
    buffer->offsets[block] = elements * buffer->datatype.size;
    if (buffer->offsets[block] + buffer->counts[block] > buffer->extent)
      buffer->extent = buffer->offsets[block] + buffer->counts[block];
  }
  return true;
}

bool buffer_describe(struct buffer *buffer, const struct buffer_args *args, int blocks,
                     size_t *scratch) {
  *buffer = (struct buffer){.data = (char *)args->base, .args = args, .blocks = blocks};
  if (args->base == MPI_IN_PLACE || args->count < 0)
    return false;
  /* Some MPIs accept any datatype handle for an empty buffer. Declining such a call here would hang
   * the ranks that passed a valid handle and are served. */
  if (!args->is_uneven && args->count == 0)
    return true;
  if (!datatype_describe(args->type, &buffer->datatype))
    return false;
  if (!args->is_uneven) {
    buffer->block_bytes = (size_t)args->count * buffer->datatype.size;
    buffer->extent = (size_t)blocks * buffer->block_bytes;
  } else if (!describe_uneven(buffer, scratch)) {
    return false;
  }
  if (!buffer->datatype.is_contiguous)
    buffer_stage(buffer);
  return true;
}

void buffer_stage(struct buffer *buffer) {
  buffer->staged_bytes = (size_t)buffer->blocks * buffer->block_bytes;
  for (int block = 0; buffer->counts && block < buffer->blocks; block++) {
    buffer->offsets[block] = buffer->staged_bytes;
    buffer->staged_bytes += buffer->counts[block];
  }
  buffer->extent = 0;
}

/* ---- Overlaps ---- */

static bool blocks_overlap(const struct buffer *a, int a_block, const struct buffer *b,
                           int b_block) {
  return ranges_overlap(buffer_block(a, a_block), buffer_block_bytes(a, a_block),
                        buffer_block(b, b_block), buffer_block_bytes(b, b_block));
}

bool buffer_overlaps_itself(const struct buffer *buffer) {
  size_t end = 0;
  for (int block = 0; buffer->counts && !buffer->staged_bytes && block < buffer->blocks; block++) {
    if (!buffer->counts[block])
      continue;
    for (int earlier = 0; buffer->offsets[block] < end && earlier < block; earlier++)
      if (blocks_overlap(buffer, earlier, buffer, block))
        return true;
    if (buffer->offsets[block] + buffer->counts[block] > end)
      end = buffer->offsets[block] + buffer->counts[block];
  }
  return false;
}

bool buffers_overlap(const struct buffer *a, const struct buffer *b) {
  for (int a_block = 0; a_block < a->blocks; a_block++)
    for (int b_block = 0; b_block < b->blocks; b_block++)
      if (blocks_overlap(a, a_block, b, b_block))
        return true;
  return false;
}

/* ---- The staged copy ---- */

bool buffer_allocate(struct buffer *buffer) {
  return !buffer->staged_bytes || (buffer->data = malloc(buffer->staged_bytes));
}

static bool convert(const struct buffer *buffer, int block, bool packs) {
  char *elements = address_of(buffer, displacement_of(buffer->args, block));
  char *packed = buffer_block(buffer, block);
  size_t count = (size_t)count_of(buffer->args, block);
  size_t bytes = buffer_block_bytes(buffer, block);
  if (!buffer->datatype.is_contiguous)
    return packs ? packing_pack(&buffer->datatype, elements, count, packed)
                 : packing_unpack(&buffer->datatype, elements, count, packed, bytes);
  if (bytes && elements)
    memcpy(packs ? packed : elements, packs ? elements : packed, bytes);
  return !bytes || elements;
}

bool buffer_pack(const struct buffer *buffer, int first, int end) {
  for (int block = first; buffer->staged_bytes && block < end; block++)
    if (!convert(buffer, block, true))
      return false;
  return true;
}

bool buffer_unpack(const struct buffer *buffer) {
  for (int block = 0; buffer->staged_bytes && block < buffer->blocks; block++)
    if (!convert(buffer, block, false))
      return false;
  return true;
}

void buffer_free(struct buffer *buffer) {
  if (buffer->staged_bytes)
    free(buffer->data);
}
