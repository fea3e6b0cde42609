#include "stream/operation.h"

#include <stdlib.h>
#include <string.h>

struct operation *operation_allocate(size_t members, size_t call_count, size_t extra_bytes) {
  struct operation *leader =
      malloc(members * sizeof *leader + call_count * sizeof *leader->calls + extra_bytes);
  if (!leader)
    return NULL;
  leader->members = leader->unstarted = leader->unfreed = members;
  leader->calls = (struct call_buffers *)(leader + members);
  leader->call_count = call_count;
  for (struct operation *member = leader; member < leader + members; member++) {
    member->leader = leader;
    member->fused_data = member->own_staging = NULL;
    member->state = OPERATION_PENDING;
    member->is_staged = false;
  }
  return leader;
}

void operation_free(struct operation *operation) {
  if (operation->own_staging)
    free(operation->own_staging);
  if (--operation->leader->unfreed == 0)
    free(operation->leader);
}

/* ---- Calls that are not fused ---- */

struct operation *operation_for_collective(const struct call *call) {
  struct operation *operation = operation_allocate(1, 1, call_arrays_bytes(call));
  if (!operation)
    return NULL;
  operation->request.kind = REQUEST_COLLECTIVE;
  operation->request.call = *call;
  operation->calls->input =
      (struct extent){call->input, call_extent_bytes(call, &call->input_blocks)};
  operation->calls->output =
      (struct extent){call->output, call_extent_bytes(call, &call->output_blocks)};
  call_move_arrays(&operation->request.call, (size_t *)(operation->calls + 1));
  return operation;
}

struct operation *operation_for_p2p(const struct p2p_args *args) {
  struct operation *operation = operation_allocate(1, 1, 0);
  if (!operation)
    return NULL;
  operation->request.kind = args->sends ? REQUEST_SEND : REQUEST_RECEIVE;
  operation->request.args = *args;
  size_t bytes = p2p_args_bytes(args);
  operation->calls->input = (struct extent){args->buffer, args->sends ? bytes : 0};
  operation->calls->output = (struct extent){args->buffer, args->sends ? 0 : bytes};
  return operation;
}

/* ---- Running. The device's queue makes the copies of a fused operation that is staged. ---- */

static void copy_inputs(const struct operation *operation) {
  char *data = operation->fused_data;
  if (!data || operation->is_staged)
    return;
  for (const struct call_buffers *call = operation->calls, *end = call + operation->call_count;
       call < end; call++) {
    struct extent input = call->input;
    memcpy(data, input.start, input.bytes);
    data += input.bytes;
  }
}

void operation_start(struct operation *operation) {
  copy_inputs(operation);
  if (--operation->leader->unstarted == 0)
    task_start(&operation->leader->request);
}

void operation_copy_results(const struct operation *operation) {
  const char *data = operation->fused_data;
  if (!data || operation->is_staged)
    return;
  for (const struct call_buffers *call = operation->calls, *end = call + operation->call_count;
       call < end; call++) {
    struct extent output = call->output;
    memcpy((void *)output.start, data, output.bytes);
    data += output.bytes;
  }
}
