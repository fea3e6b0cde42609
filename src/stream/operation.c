#include "stream/operation.h"

#include "core/progress.h"
#include "stream/stream.h"

#include <stdlib.h>
#include <string.h>

void operation_submit_request(struct ecclComm *comm, struct request *request,
                              void (*done)(struct request *, const struct error *)) {
  if (request->kind == REQUEST_COLLECTIVE)
    selector_choose(&comm->selector, &request->call);
  request->context = comm->context;
  request->done = done;
  request_submit(request);
}

struct extent operation_buffer(const struct operation *operation, bool is_output) {
  const struct request *request = &operation->request;
  if (request->kind != REQUEST_COLLECTIVE) {
    const struct p2p_args *args = &request->message.args;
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

/* ---- Blocking ---- */

struct blocked {
  struct wait wait;
  struct comm_context *context;
  struct error *error;
  bool is_done;
};

static void unblock(struct request *request, const struct error *error) {
  struct blocked *blocked = request->owner;
  blocked->is_done = true;
  if (error)
    *blocked->error = *error;
}

static bool is_unblocked(const struct wait *wait) {
  return CONTAINER_OF(wait, struct blocked, wait)->is_done;
}

static struct comm_context *blocked_context(const struct wait *wait) {
  return CONTAINER_OF(wait, struct blocked, wait)->context;
}

static ecclResult_t block_on(struct operation *operation, const struct position *from,
                             struct error *error) {
  struct comm_context *context = operation->comm->context;
  struct request *request = &operation->request;
  struct task *task =
      request->kind == REQUEST_COLLECTIVE ? &context->executor.task : &context->shared->p2p.task;
  struct blocked blocked = {{is_unblocked, blocked_context, task, NEVER}, context, error, false};
  error->result = ecclSuccess;
  request->owner = &blocked;
  operation_submit_request(operation->comm, request, unblock);
  if (from)
    executor_resume(request, *from);
  request_start(request);
  progress_wait(&blocked.wait);
  request->owner = NULL;
  return error->result;
}

ecclResult_t operation_run(struct operation *operation, struct error *error) {
  TRY(comm_check_usable(operation->comm, error));
  if (progress_check_may_block(error) == ecclSuccess)
    return block_on(operation, NULL, error);
  if (operation->request.kind == REQUEST_COLLECTIVE)
    executor_skip(operation->comm->context);
  return error->result;
}

ecclResult_t operation_resume(struct operation *operation, struct position from,
                              struct error *error) {
  return block_on(operation, &from, error);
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
