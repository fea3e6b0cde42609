#include "stream/device_job.h"

#include "base/lock.h"
#include "device/registry.h"

#include <stdlib.h>

/* How long a failed job waits for a copy before it lets the native queue go on regardless. */
#define GRACE_MS 1000
#define INSPECTION_INTERVAL (20 * MILLISECOND)

/* A thread that waits for the jobs of native queues that cannot be held. */
struct blocked_caller {
  struct wait wait;
  struct list device_jobs;
  struct error *error;
};

struct device_job {
  struct device_stream *device;
  struct job *job;
  void (*begin)(struct job *job); /* the job's own */
  enum device_job_needs needs;
  uint64_t number;
  struct list issued, marked, ended;
  struct blocked_caller *blocked_caller; /* if it waits for the job */
  struct work_item work;

  struct list device_ops;
  size_t running_device_ops;
  int timeout_ms; /* the shortest of its communicators' */

  void *mark, *hold;
  bool is_staged, has_mark, has_hold;
  bool is_submitted, is_first, has_begun;
  struct error error; /* of the device, on the way to the mark */
};

/* All its operations have failed, so there is nothing to wait for. */
static bool is_abandoned(const struct device_job *device_job) {
  return !list_empty(&device_job->device_ops) && !device_job->running_device_ops;
}

/* ---- Entering ---- */

static void begin_job(struct device_job *device_job) {
  struct job *job = device_job->job;
  const struct error *error = &device_job->device->queue.error;
  if (device_job->error.result)
    error = &device_job->error;
  if (error->result)
    device_ops_fail(&device_job->device_ops, error);
  /* An event or callback reports what its stream knows when it begins. */
  if (device_job->error.result && !job->stream->error.result)
    job->stream->error = device_job->error;
  device_job->begin(job);
  job_count_down(job, NULL);
  progress_hand_over();
}

static void begin_after_copies(struct work_item *work) {
  struct device_job *device_job = CONTAINER_OF(work, struct device_job, work);
  struct device_queue *queue = &device_job->device->queue;
  while (!queue_is_idle(queue) && !queue->error.result && !is_abandoned(device_job) &&
         !queue_inspect(queue, device_job->timeout_ms, clock_now()))
    queue_sleep(queue, clock_now() + INSPECTION_INTERVAL);
  begin_job(device_job);
}

static void free_ended(struct device_stream *device) {
  if (!queue_is_idle(&device->queue))
    return;
  LIST_FOR_EACH(struct device_job, device_job, &device->ended, ended) {
    if (device_job->has_mark)
      return;
    list_remove(&device_job->ended);
    device_job_discard(device_job);
  }
}

static void begin_if_ready(struct device_job *device_job) {
  if (device_job->has_begun || !device_job->is_submitted || !device_job->is_first ||
      (device_job->has_mark && !is_abandoned(device_job)))
    return;
  device_job->has_begun = true;
  struct device_queue *queue = &device_job->device->queue;
  /* Only a copy that was given up on can still be running, and its error lasts as long. */
  if (queue_is_idle(queue))
    queue->error.result = ecclSuccess;
  if (device_job->error.result)
    queue_fail(queue, &device_job->error);
  progress_count_staging(device_job->is_staged);
  device_ops_copy_in(&device_job->device_ops, &device_job->device->pool);
  if (queue_is_idle(queue)) {
    begin_job(device_job);
  } else {
    device_job->work.run = begin_after_copies;
    worker_pool_submit(&device_job->work);
  }
}

static void on_first_in_stream(struct job *job) {
  job->device_job->is_first = true;
  begin_if_ready(job->device_job);
}

static void keep_first_error(struct device_job *device_job, const struct error *error) {
  if (!device_job->error.result)
    device_job->error = *error;
}

static void wait_for_marks(struct work_item *work) {
  struct device_stream *device = CONTAINER_OF(work, struct device_stream, mark_waiter);
  const ecclDeviceAdaptor_t *adaptor = device->queue.adaptor;
  for (struct device_job *device_job;
       (device_job = LIST_POP(&device->marked, struct device_job, marked));) {
    struct error error;
    library_unlock();
    ecclResult_t result =
        adaptor_check(adaptor, "finish the work before this call",
                      adaptor->wait(device->queue.state, device_job->mark), &error);
    library_lock();
    if (result)
      keep_first_error(device_job, &error);
    device_job->has_mark = false;
    begin_if_ready(device_job);
    free_ended(device);
  }
  device->is_waiting_for_marks = false;
  library_wake_sleepers();
}

void device_job_end_operation(struct device_job *device_job, struct operation *operation,
                              bool succeeded) {
  operation->device_op->operation = NULL;
  operation->device_op->has_succeeded = succeeded;
  device_job->running_device_ops--;
  begin_if_ready(device_job);
}

/* ---- Leaving ---- */

/* No copy may touch the buffers once the job is over. */
static void await_copies(struct device_job *device_job) {
  struct device_queue *queue = &device_job->device->queue;
  int limit_ms = device_job->job->error.result ? GRACE_MS : device_job->timeout_ms;
  while (!queue_is_idle(queue) && !queue_inspect(queue, limit_ms, clock_now()))
    queue_sleep(queue, clock_now() + INSPECTION_INTERVAL);
}

static void end_device_job(struct device_job *device_job) {
  progress_count_staging(-device_job->is_staged);
  list_append(&device_job->device->ended, &device_job->ended);
  free_ended(device_job->device);
}

static void release_queue(struct work_item *work) {
  struct device_job *device_job = CONTAINER_OF(work, struct device_job, work);
  struct device_queue *queue = &device_job->device->queue;
  struct error error = {ecclSuccess, ""};
  if (!list_empty(&device_job->device_ops)) {
    await_copies(device_job);
    error = queue->error;
  }
  if (device_job->has_hold) {
    library_unlock();
    ecclDeviceFailure_t failure = queue->adaptor->release(queue->state, device_job->hold);
    if (!error.result)
      (void)adaptor_check(queue->adaptor, "release the native stream", failure, &error);
    library_lock();
  }
  struct job *job = device_job->job;
  if (device_job->blocked_caller) {
    list_remove(&device_job->issued);
    if (!device_job->blocked_caller->error->result)
      *device_job->blocked_caller->error = job->error.result ? job->error : error;
  }
  end_device_job(device_job);
  job_count_down(job, error.result ? &error : NULL);
  progress_hand_over();
}

bool device_job_try_end(struct job *job) {
  struct device_job *device_job = job->device_job;
  if (!device_job)
    return true;
  job->device_job = NULL;
  if (!(device_job->needs & DEVICE_JOB_HOLD)) {
    end_device_job(device_job);
    return true;
  }
  device_ops_copy_out(&device_job->device_ops, &device_job->device->queue);
  job->pending = 1;
  device_job->work.run = release_queue;
  worker_pool_submit(&device_job->work);
  return false;
}

/* ---- Going onto the native queue ---- */

void device_job_queue(struct device_job *device_job, struct list *issued) {
  struct job *job = device_job->job;
  device_job->begin = job->begin;
  job->begin = on_first_in_stream;
  job->pending++;
  device_job->number = device_job->device->jobs_queued++;
  list_append(issued, &device_job->issued);
}

/* Without the lock, like the next. Until a passage is placed, no other thread uses what they set.
 */
static void submit_mark(struct device_job *device_job) {
  struct device_stream *device = device_job->device;
  struct device_queue *queue = &device->queue;
  device_job->is_staged =
      device_ops_classify(&device_job->device_ops, queue, device->force_staging);
  /* Before the hold, since some runtimes wait for the device when they pin memory. */
  if (device_job->is_staged && !queue->staging &&
      queue_allocate_staging(queue, STAGING_BYTES, &device_job->error))
    return;
  if (device_job->needs & DEVICE_JOB_MARK)
    device_job->has_mark =
        !adaptor_check(queue->adaptor, "mark the native stream",
                       queue->adaptor->mark(queue->state, &device_job->mark), &device_job->error);
}

static void submit_hold(struct device_job *device_job) {
  const struct device_queue *queue = &device_job->device->queue;
  if (device_job->needs & DEVICE_JOB_HOLD && queue->adaptor->hold && !device_job->error.result)
    device_job->has_hold =
        !adaptor_check(queue->adaptor, "hold the native stream",
                       queue->adaptor->hold(queue->state, &device_job->hold), &device_job->error);
}

static void note_submitted(struct device_job *device_job) {
  struct device_stream *device = device_job->device;
  device->jobs_submitted++;
  device_job->is_submitted = true;
  if (device_job->has_mark) {
    list_append(&device->marked, &device_job->marked);
    if (!device->is_waiting_for_marks)
      worker_pool_submit(&device->mark_waiter);
    device->is_waiting_for_marks = true;
  }
  begin_if_ready(device_job);
}

static bool blocks_caller(const struct device_stream *device, enum device_job_needs needs) {
  return needs & DEVICE_JOB_HOLD && !device->queue.adaptor->hold;
}

static const struct device_job *first_awaited(const struct wait *wait) {
  return LIST_FIRST(&CONTAINER_OF(wait, struct blocked_caller, wait)->device_jobs,
                    struct device_job, issued);
}

static bool is_caller_free(const struct wait *wait) {
  return !first_awaited(wait);
}

static struct comm_context *caller_context(const struct wait *wait) {
  const struct device_job *first = first_awaited(wait);
  return first ? stream_context(first->job->stream) : NULL;
}

ecclResult_t device_jobs_submit(struct list *issued, struct error *error) {
  LIST_FOR_EACH(struct device_job, device_job, issued, issued) {
    while (device_job->device->jobs_submitted != device_job->number)
      library_sleep(clock_now() + SECOND);
  }
  library_unlock();
  /* All marks come first: two of the streams may wrap one native queue. */
  LIST_FOR_EACH(struct device_job, device_job, issued, issued) {
    submit_mark(device_job);
  }
  LIST_FOR_EACH(struct device_job, device_job, issued, issued) {
    submit_hold(device_job);
  }
  library_lock();
  error->result = ecclSuccess;
  struct blocked_caller blocked_caller = {{is_caller_free, caller_context, NULL, NEVER},
                                          .error = error};
  list_init(&blocked_caller.device_jobs);
  for (struct device_job *device_job; (device_job = LIST_POP(issued, struct device_job, issued));) {
    if (device_job->error.result && !error->result)
      *error = device_job->error;
    if (blocks_caller(device_job->device, device_job->needs)) {
      device_job->blocked_caller = &blocked_caller;
      list_append(&blocked_caller.device_jobs, &device_job->issued);
    }
    note_submitted(device_job);
  }
  library_wake_sleepers();
  if (!is_caller_free(&blocked_caller.wait))
    progress_wait(&blocked_caller.wait);
  return error->result;
}

/* ---- A passage's life ---- */

ecclResult_t device_job_create(struct job *job, enum device_job_needs needs, struct error *error) {
  struct device_stream *device = job->stream->device;
  if (blocks_caller(device, needs))
    TRY(progress_check_may_block(error));
  struct device_job *device_job = calloc(1, sizeof *device_job);
  if (!device_job)
    return error_no_memory(error);
  job->device_job = device_job;
  device_job->device = device;
  device_job->job = job;
  device_job->needs = needs;
  list_init(&device_job->device_ops);
  return ecclSuccess;
}

ecclResult_t device_job_add_operation(struct device_job *device_job, struct operation *operation,
                                      struct error *error) {
  TRY(device_ops_add(&device_job->device_ops, operation, error));
  device_job->running_device_ops++;
  int timeout_ms = operation->timeout_ms;
  if (timeout_ms == ECCL_CONFIG_UNDEF_INT)
    timeout_ms = operation->comm->context->timeout_ms;
  if (timeout_ms && (!device_job->timeout_ms || timeout_ms < device_job->timeout_ms))
    device_job->timeout_ms = timeout_ms;
  return ecclSuccess;
}

void device_job_discard(struct device_job *device_job) {
  if (device_job)
    device_ops_free(&device_job->device_ops);
  free(device_job);
}

void device_jobs_init(struct device_stream *device) {
  device->pool.queue = &device->queue;
  device->mark_waiter.run = wait_for_marks;
  list_init(&device->marked);
  list_init(&device->ended);
}

void device_jobs_finish(struct device_stream *device) {
  while (device->is_waiting_for_marks || !queue_is_idle(&device->queue))
    queue_sleep(&device->queue, NEVER);
  free_ended(device);
}
