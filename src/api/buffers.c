#include "api/buffers.h"

#include <stdint.h>
#include <stdlib.h>

ecclResult_t buffer_check_type(ecclDataType_t type, size_t *element_size, struct error *error) {
  *element_size = type_size(type);
  if (!*element_size)
    return error_set(error, ecclInvalidArgument, "type %d is not an ecclDataType_t", (int)type);
  return ecclSuccess;
}

ecclResult_t buffer_check_count(const char *name, const void *data, size_t count,
                                struct error *error) {
  if (count > BUFFER_MAX_COUNT)
    return error_set(error, ecclInvalidArgument,
                     "the count of %s is too large for any memory; was it negative?", name);
  if (count && !data)
    return error_set(error, ecclInvalidArgument, "%s is NULL, but must hold %zu elements", name,
                     count);
  return ecclSuccess;
}

static ecclResult_t to_items(const char *name, const char *what, size_t elements, size_t width,
                             size_t *items, struct error *error) {
  TRY(buffer_check_count(name, "", elements, error));
  *items = elements / width;
  if (elements % width == 0)
    return ecclSuccess;
  return error_set(error, ecclInvalidArgument,
                   "%s has %s of %zu, which is not a multiple of the op's width of %zu", name, what,
                   elements, width);
}

ecclResult_t buffer_count_in_items(struct buffer *buffer, size_t width, size_t **arrays,
                                   struct error *error) {
  if (!buffer->counts || !buffer->offsets)
    return to_items(buffer->name, "a count", buffer->count, width, &buffer->count, error);
  size_t *counts = *arrays = calloc(2 * (size_t)buffer->block_count, sizeof *counts);
  if (!counts)
    return error_no_memory(error);
  size_t *offsets = counts + buffer->block_count;
  for (int i = 0; i < buffer->block_count; i++) {
    TRY(to_items(buffer->name, "a count", buffer->counts[i], width, &counts[i], error));
    if (counts[i])
      TRY(to_items(buffer->name, "an offset", buffer->offsets[i], width, &offsets[i], error));
  }
  buffer->counts = counts;
  buffer->offsets = offsets;
  return ecclSuccess;
}

/* Returns false if a sum overflows. */
static bool measure_uneven(const struct buffer *buffer, struct blocks *blocks, size_t *end) {
  *blocks = (struct blocks){.counts = buffer->counts, .offsets = buffer->offsets};
  for (int block = 0; block < buffer->block_count; block++) {
    size_t count = buffer->counts[block];
    size_t block_end = 0;
    if (__builtin_add_overflow(block_offset(blocks, block), count, &block_end) ||
        __builtin_add_overflow(blocks->total, count, &blocks->total))
      return false;
    blocks->longest = size_max(blocks->longest, count);
    *end = size_max(*end, block_end);
  }
  return true;
}

/* Fills in `blocks`, and sets `extent` to the bytes from the buffer's start to the end of its
 * furthest block. */
static ecclResult_t measure(const struct buffer *buffer, size_t element_size, struct blocks *blocks,
                            size_t *extent, struct error *error) {
  size_t end = 0;
  bool fits = false;
  if (!buffer->is_uneven) {
    fits = !__builtin_mul_overflow(buffer->count, (size_t)buffer->block_count, &end);
    *blocks = (struct blocks){.longest = buffer->count, .total = end};
  } else if (buffer->counts && buffer->offsets) {
    fits = measure_uneven(buffer, blocks, &end);
  } else {
    return error_set(error, ecclInvalidArgument, "the counts or offsets of %s are NULL",
                     buffer->name);
  }
  TRY(buffer_check_count(buffer->name, buffer->data, fits ? end : SIZE_MAX, error));
  *extent = end * element_size;
  return ecclSuccess;
}

/* ---- Overlaps ---- */

struct range {
  const char *start;
  size_t bytes;
};

static bool overlap(struct range a, struct range b) {
  return bytes_overlap(a.start, a.bytes, b.start, b.bytes);
}

static struct range block_range(const char *data, const struct blocks *blocks, int block,
                                size_t element_size) {
  return (struct range){data + block_offset(blocks, block) * element_size,
                        block_count(blocks, block) * element_size};
}

static bool is_ascending(const struct blocks *blocks, int count) {
  size_t end = 0;
  for (int block = 0; block < count; block++) {
    if (blocks->counts[block] && blocks->offsets[block] < end)
      return false;
    end = size_max(end, block_offset(blocks, block) + blocks->counts[block]);
  }
  return true;
}

static ecclResult_t check_output_blocks(const struct call *call, struct error *error) {
  const struct blocks *blocks = &call->output_blocks;
  if (is_ascending(blocks, call->size))
    return ecclSuccess;
  for (int a = 0; a < call->size; a++)
    for (int b = 0; b < a; b++)
      if (overlap(block_range(call->output, blocks, a, 1), block_range(call->output, blocks, b, 1)))
        return error_set(error, ecclInvalidArgument,
                         "the blocks of ranks %d and %d overlap in recv", b, a);
  return ecclSuccess;
}

/* In an in-place call, two blocks overlap only if they belong to the same rank and start at the
 * same address. A buffer that is not divided counts as this rank's block. */
static bool is_in_place(const struct buffer *input, const struct buffer *output,
                        const struct call *call) {
  for (int from = 0; from < input->block_count; from++) {
    struct range source = block_range(call->input, &call->input_blocks, from, call->element_size);
    for (int to = 0; to < output->block_count; to++) {
      struct range target = block_range(call->output, &call->output_blocks, to, call->element_size);
      bool same_rank = (input->block_count == 1 ? call->rank : from) ==
                       (output->block_count == 1 ? call->rank : to);
      if (overlap(source, target) && !(same_rank && source.start == target.start))
        return false;
    }
  }
  return true;
}

ecclResult_t buffers_attach(const struct buffer *input, const struct buffer *output,
                            struct call *call, struct error *error) {
  struct range source = {.start = input->data};
  struct range target = {.start = output->data};
  TRY(measure(input, call->element_size, &call->input_blocks, &source.bytes, error));
  TRY(measure(output, call->element_size, &call->output_blocks, &target.bytes, error));
  call->input = buffer_address(input->data);
  call->output = buffer_address(output->data);
  if (output->is_uneven)
    TRY(check_output_blocks(call, error));
  bool is_identical = source.start == target.start && source.bytes == target.bytes &&
                      !input->is_uneven && !output->is_uneven;
  call->in_place = overlap(source, target);
  if (!call->in_place || is_identical || is_in_place(input, output, call))
    return ecclSuccess;
  return error_set(error, ecclInvalidArgument,
                   "send (%p) and recv (%p) overlap, but do not form an in-place call", input->data,
                   output->data);
}
