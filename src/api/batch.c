#include "api/batch.h"

#include "api/fusion.h"
#include "api/stream.h"

#include <stdlib.h>

struct batch_job {
  struct job job;
  struct list operations; /* that have not ended */
};

static struct list *operations_of(const struct job *job) {
  return &CONTAINER_OF(job, struct batch_job, job)->operations;
}

static void start_operations(struct job *job) {
  LIST_FOR_EACH(struct operation, operation, operations_of(job), link) {
    if (operation->fusion)
      fusion_start(operation);
    else
      request_start(&operation->request);
  }
}

static struct context *first_context(const struct job *job) {
  const struct operation *first = LIST_FIRST(operations_of(job), struct operation, link);
  return first ? first->comm->context : NULL;
}

static void end_operation(struct request *request, const struct error *error) {
  struct operation *operation = CONTAINER_OF(request, struct operation, request);
  struct job *job = operation->job;
  list_remove(&operation->link);
  free(operation);
  job_settle(job, error);
}

static bool is_collective(const struct operation *operation) {
  return operation->request.kind == REQUEST_COLLECTIVE;
}

void batch_reject(struct list *operations) {
  for (struct operation *operation; (operation = LIST_POP(operations, struct operation, link));) {
    if (is_collective(operation))
      executor_skip(operation->comm->context);
    free(operation);
  }
}

static ecclResult_t open_job(struct ecclStream *stream, struct error *error) {
  TRY(stream_check(stream, error));
  if (stream->open_job)
    return ecclSuccess;
  struct batch_job *batch = malloc(sizeof *batch);
  if (!batch)
    return error_no_memory(error);
  batch->job.stream = stream;
  batch->job.begin = start_operations;
  batch->job.context = first_context;
  batch->job.pending = 0;
  batch->job.error.result = ecclSuccess;
  list_init(&batch->operations);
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
  }
  return ecclSuccess;
}

static void discard_jobs(struct list *operations) {
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    if (operation->stream) {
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
    operation->comm->batched_collectives += is_collective(operation);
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
    if (!is_fused)
      operation_submit_request(operation->comm, &operation->request, end_operation);
  }
}

/* Hands each operation to its job, and each job, once it has them all, to its stream. */
static void queue_jobs(struct list *operations) {
  struct list jobs = LIST_INITIALIZER(jobs);
  for (struct operation *operation; (operation = LIST_POP(operations, struct operation, link));) {
    if (operation->stream->open_job)
      list_append(&jobs, &operation->job->link);
    operation->stream->open_job = NULL;
    list_append(operations_of(operation->job), &operation->link);
  }
  for (struct job *job; (job = LIST_POP(&jobs, struct job, link));)
    stream_queue(job->stream, job);
}

ecclResult_t batch_issue(struct list *operations, struct error *error) {
  struct ecclStream blocking;
  stream_init(&blocking);
  if (prepare(operations, &blocking, error)) {
    discard_jobs(operations);
    batch_reject(operations);
    return error->result;
  }
  submit(operations);
  queue_jobs(operations);
  if (blocking.jobs_queued)
    return stream_synchronize(&blocking, NEVER, error);
  progress_hand_over_issued();
  return ecclSuccess;
}
