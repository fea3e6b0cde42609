#include "core/request.h"

#include "core/context.h"
#include "core/trace.h"

void request_submit(struct request *request) {
  request->started = request->failed = request->warned = false;
  request->track = 0;
  request->stalled_since = request->awaited_since = 0;
  request->staging = NULL;
  request->own_error = NULL;
  request->waiting = NULL;
  request->timeout_ms = ECCL_CONFIG_UNDEF_INT;
  request->context->pending++;
  request->context->shared->pending++;
  list_init(&request->link);
  if (request->kind == REQUEST_COLLECTIVE) {
    executor_submit(request);
  } else {
    history_record_message(request->context->shared, &request->message.args);
    p2p_submit(request);
  }
}

void request_start(struct request *request) {
  /* It has ended, and its owner is about to hear. */
  if (request->failed)
    return;
  request->started = true;
  request->context->shared->started++;
  if (request->context->shared->trace)
    trace_start(request);
  if (request->kind == REQUEST_COLLECTIVE)
    task_schedule(&request->context->executor.task);
  else
    p2p_start(request);
}

enum waiting request_waiting(const struct request *request) {
  const struct comm_context *context = request->context;
  return context->flushes || context->shared->parent.flushes ? WAITING_UNTIMED
                                                             : request_owner_waiting(request);
}

const struct error *request_error(const struct request *request) {
  return request->own_error ? request->own_error : &request->context->error;
}

int request_timeout_ms(const struct request *request) {
  return request->timeout_ms == ECCL_CONFIG_UNDEF_INT ? request->context->timeout_ms
                                                      : request->timeout_ms;
}
