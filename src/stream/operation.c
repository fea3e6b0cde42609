#include "stream/operation.h"

#include "core/order.h"
#include "core/progress.h"
#include "core/task.h"
#include "stream/stream.h"

#include <stdlib.h>
#include <string.h>

struct extent operation_buffer(const struct operation *operation, bool is_output) {
  const struct request *request = &operation->request;
  if (request->kind != REQUEST_COLLECTIVE) {
    const struct p2p_args *args = &request->args;
    return (struct extent){args->buffer,
                           args->sends == is_output ? 0 : args->count * type_size(args->type)};
  }
  const struct call *call = &request->call;
  const struct blocks *blocks = is_output ? &call->output_blocks : &call->input_blocks;
  size_t end = blocks->counts ? 0 : blocks->total;
  for (int rank = 0; blocks->counts && rank < call->size; rank++)
    end = size_max(end, block_offset(blocks, rank) + block_count(blocks, rank));
  return (struct extent){is_output ? call->output : call->input, end * call->element_size};
}

/* ---- Keeping ---- */

static size_t *keep_arrays(struct blocks *blocks, size_t length, size_t *place) {
  if (!blocks->counts)
    return place;
  blocks->counts = memcpy(place, blocks->counts, length * sizeof *place);
  blocks->offsets = memcpy(place + length, blocks->offsets, length * sizeof *place);
  return place + 2 * length;
}

struct operation *operation_keep(const struct operation *operation) {
  const struct call *call = &operation->request.call;
  bool is_uneven = operation->request.kind == REQUEST_COLLECTIVE &&
                   (call->input_blocks.counts || call->output_blocks.counts);
  size_t length = is_uneven ? (size_t)call->size : 0;
  struct operation *kept = malloc(sizeof *kept + 4 * length * sizeof(size_t));
  if (!kept)
    return NULL;
  *kept = *operation;
  kept->timeout_ms = operation->stream ? operation->stream->timeout_ms : ECCL_CONFIG_UNDEF_INT;
  kept->job = NULL;
  kept->fusion = NULL;
  kept->riders = NULL;
  if (is_uneven) {
    size_t *place = keep_arrays(&kept->request.call.input_blocks, length, (size_t *)(kept + 1));
    keep_arrays(&kept->request.call.output_blocks, length, place);
  }
  return kept;
}

void operation_free(struct operation *operation) {
  free(operation->riders);
  free(operation);
}
