#include "stream/launch.h"

#include "core/order.h"
#include "core/task.h"
#include "fault/fault.h"
#include "stream/device_job.h"
#include "stream/fusion.h"

#include <stdlib.h>

struct batch_job {
  struct job job;
  struct list operations;               /* that have not ended */
  struct failed_outputs failed_outputs; /* of those that failed before the job began */
};

static struct list *operations_of(const struct job *job) {
  return &CONTAINER_OF(job, struct batch_job, job)->operations;
}

static struct failed_outputs *failed_outputs_of(const struct job *job) {
  return &CONTAINER_OF(job, struct batch_job, job)->failed_outputs;
}

static void fail_for_input(const struct operation *operation) {
  const struct error *cause = &operation->stream->error;
  struct error error;
  error_describe(&error, cause->result, "a call's input is the output of one that failed: %s",
                 cause->text);
  fault_raise_own(operation->comm->context, &error);
}

static void start_operations(struct job *job) {
  struct ecclStream *stream = job->stream;
  failed_outputs_merge(&stream->failed_outputs, failed_outputs_of(job));
  LIST_FOR_EACH(struct operation, operation, operations_of(job), link) {
    if (stream->error.result && failed_outputs_are_read(&stream->failed_outputs, operation))
      fail_for_input(operation);
    if (operation->fusion)
      fusion_start(operation);
    else
      task_start(&operation->request);
  }
}

static struct comm_context *first_context(const struct job *job) {
  const struct operation *first = LIST_FIRST(operations_of(job), struct operation, link);
  return first ? first->comm->context : NULL;
}

static void end_operation(struct request *request, const struct error *error) {
  struct operation *operation = CONTAINER_OF(request, struct operation, request);
  struct job *job = operation->job;
  list_remove(&operation->link);
  if (job->device_job)
    device_job_end_operation(job->device_job, operation, !error);
  else if (error || job->stream->failed_outputs.count)
    failed_outputs_update(job->begun ? &job->stream->failed_outputs : failed_outputs_of(job),
                          operation, error != NULL);
  operation_free(operation);
  job_count_down(job, error);
}

static enum waiting message_waiting(const struct request *request) {
  return stream_waiting(CONTAINER_OF(request, struct operation, request)->job->stream);
}

static bool is_collective(const struct operation *operation) {
  return operation->request.kind == REQUEST_COLLECTIVE;
}

void launch_reject(struct list *operations) {
  for (struct operation *operation; (operation = LIST_POP(operations, struct operation, link));) {
    for (size_t i = 0; is_collective(operation) && i < fusion_call_count(operation); i++)
      order_skip(operation->comm->context);
    operation_free(operation);
  }
}

static ecclResult_t open_job(struct ecclStream *stream, struct error *error) {
  if (stream->open_job)
    return ecclSuccess;
  struct batch_job *batch = malloc(sizeof *batch);
  if (batch ? stream_prepare(stream, &batch->job, DEVICE_JOB_MARK | DEVICE_JOB_HOLD, error)
            : error_no_memory(error)) {
    free(batch);
    return error->result;
  }
  batch->job.begin = start_operations;
  batch->job.context = first_context;
  batch->job.pending = 0;
  list_init(&batch->operations);
  batch->failed_outputs.count = 0;
  stream->open_job = &batch->job;
  return ecclSuccess;
}

/* Does all that can fail. */
static ecclResult_t prepare(struct list *operations, struct ecclStream *blocking,
                            struct error *error) {
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    TRY(comm_check_usable(operation->comm, error));
    if (!operation->stream) {
      TRY(progress_check_may_block(error));
      operation->stream = blocking;
    }
    TRY(open_job(operation->stream, error));
    if (operation->stream->device)
      TRY(device_job_add_operation(operation->stream->open_job->device_job, operation, error));
  }
  return ecclSuccess;
}

static void discard_jobs(struct list *operations) {
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    if (operation->stream && operation->stream->open_job) {
      device_job_discard(operation->stream->open_job->device_job);
      free(operation->stream->open_job);
      operation->stream->open_job = NULL;
    }
  }
}

/* So that ranks that group differently hear of it, whether or not anything is fused. */
static void sign_group_sizes(struct list *operations) {
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    operation->comm->batched_collectives = 0;
  }
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    if (is_collective(operation))
      operation->comm->batched_collectives += (uint32_t)fusion_call_count(operation);
  }
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    if (is_collective(operation) && operation->comm->batched_collectives > 1)
      operation->request.call.signature.group_size = operation->comm->batched_collectives;
  }
}

static void submit(struct list *operations) {
  sign_group_sizes(operations);
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    operation->job = operation->stream->open_job;
    operation->job->pending++;
    bool is_fused = operation->fusion || (is_collective(operation) &&
                                          fusion_submit(operations, operation, end_operation));
    if (!is_fused) {
      operation->request.done = end_operation;
      comm_submit(operation->comm, &operation->request);
    }
    if (!is_collective(operation))
      operation->request.waiting = message_waiting;
    struct request *request = operation->fusion ? fusion_request(operation) : &operation->request;
    request->timeout_ms = operation->timeout_ms;
  }
}

/* Hands each operation to its job, and each job, once it has them all, to its stream. */
static void queue_jobs(struct list *operations, struct list *device_jobs) {
  struct list jobs = LIST_INITIALIZER(jobs);
  for (struct operation *operation; (operation = LIST_POP(operations, struct operation, link));) {
    if (operation->stream->open_job)
      list_append(&jobs, &operation->job->link);
    operation->stream->open_job = NULL;
    list_append(operations_of(operation->job), &operation->link);
  }
  for (struct job *job; (job = LIST_POP(&jobs, struct job, link));)
    stream_queue(job, device_jobs);
}

ecclResult_t launch_operations(struct list *operations, struct error *error) {
  struct ecclStream blocking;
  stream_init(&blocking);
  if (prepare(operations, &blocking, error)) {
    discard_jobs(operations);
    launch_reject(operations);
    return error->result;
  }
  submit(operations);
  struct list device_jobs = LIST_INITIALIZER(device_jobs);
  queue_jobs(operations, &device_jobs);
  bool has_devices = !list_empty(&device_jobs);
  if (has_devices)
    progress_hand_over();
  ecclResult_t result = has_devices ? device_jobs_submit(&device_jobs, error) : ecclSuccess;
  if (blocking.jobs_queued)
    TRY(stream_synchronize(&blocking, NEVER, error));
  else if (!has_devices)
    progress_hand_over_issued();
  return result;
}
