#include "stream/device_job.h"

#include "base/lock.h"
#include "base/settings.h"
#include "device/registry.h"
#include "fault/fault.h"
#include "stream/device_staging.h"

#include <stdlib.h>

/* How long a failed job waits for a copy before it releases the native queue regardless. */
#define GRACE_MS 1000
#define INSPECTION_INTERVAL (20 * MILLISECOND)

struct device_stream {
  struct device_queue queue;
  struct staging_pool pool;
  bool force_staging;
  uint64_t jobs_submitted; /* jobs reach the native queue in the stream's order */
  struct list marked;      /* device jobs whose marks have yet to be waited for */
  struct list ended;       /* device jobs that a copy or `mark_waiter` may still refer to */
  struct work_item mark_waiter;
  bool is_waiting_for_marks;
};

/* A thread that has issued jobs on native queues that cannot be held, and waits for their end. */
struct blocked_caller {
  struct wait wait;
  struct list device_jobs;
  struct error *error;
};

struct device_job {
  struct device_stream *device;
  struct job *job;
  void (*begin)(struct job *job); /* the job's own, which waits until the device is ready */
  enum device_job_needs needs;
  uint64_t number;         /* its place in the stream's order */
  struct list caller_link; /* in a list of the thread that issues it */
  struct list marked_link, ended_link;
  struct blocked_caller *blocked_caller; /* or NULL */
  struct work_item work;

  struct list operations;
  size_t pending_operations;
  int timeout_ms; /* for its copies: the shortest timeout of its operations, or 0 for none */

  void *mark, *hold;
  bool is_staged, has_hold;
  bool has_mark; /* the native queue has not reached it yet */
  bool is_submitted, has_begun;
  struct error error; /* of the device, before the job began */
};

/* If all its operations have failed before it began, a job need not wait for the device. */
static bool is_abandoned(const struct device_job *device_job) {
  return !list_empty(&device_job->operations) && !device_job->pending_operations;
}

static void free_ended(struct device_stream *device) {
  if (!queue_is_idle(&device->queue))
    return;
  LIST_FOR_EACH(struct device_job, device_job, &device->ended, ended_link) {
    if (device_job->has_mark)
      return;
    list_remove(&device_job->ended_link);
    device_job_free(device_job);
  }
}

/* ---- Beginning a job ---- */

static void begin_job(struct device_job *device_job) {
  struct job *job = device_job->job;
  const struct error *error =
      device_job->error.result ? &device_job->error : &device_job->device->queue.error;
  LIST_FOR_EACH(struct operation, operation, &device_job->operations, device_link) {
    if (error->result && operation->state == OPERATION_PENDING)
      fault_raise_own(operation->comm->context, error);
  }
  /* An event's record or a callback reports the error that its stream has when it begins. */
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

static void begin_if_ready(struct device_job *device_job) {
  if (device_job->has_begun || !device_job->is_submitted || !device_job->job->begun ||
      (device_job->has_mark && !is_abandoned(device_job)))
    return;
  device_job->has_begun = true;
  struct device_queue *queue = &device_job->device->queue;
  /* A copy that is still running has timed out in an earlier job. The queue keeps its error until
   * that copy returns. */
  if (queue_is_idle(queue))
    queue->error.result = ecclSuccess;
  if (device_job->error.result)
    queue_fail(queue, &device_job->error);
  progress_count_staging(device_job->is_staged);
  device_staging_begin(&device_job->operations, &device_job->device->pool);
  if (queue_is_idle(queue)) {
    begin_job(device_job);
  } else {
    device_job->work.run = begin_after_copies;
    worker_pool_submit(&device_job->work);
  }
}

static void on_first_in_stream(struct job *job) {
  begin_if_ready(job->device_job);
}

static void wait_for_marks(struct work_item *work) {
  struct device_stream *device = CONTAINER_OF(work, struct device_stream, mark_waiter);
  const ecclDeviceAdaptor_t *adaptor = device->queue.adaptor;
  for (struct device_job *device_job;
       (device_job = LIST_POP(&device->marked, struct device_job, marked_link));) {
    struct error error;
    library_unlock();
    ecclResult_t result =
        adaptor_check(adaptor, "finish the work before this call",
                      adaptor->wait(device->queue.state, device_job->mark), &error);
    library_lock();
    if (result && !device_job->error.result)
      device_job->error = error;
    device_job->has_mark = false;
    begin_if_ready(device_job);
    free_ended(device);
  }
  device->is_waiting_for_marks = false;
  library_wake_sleepers();
}

/* ---- Ending a job ---- */

void device_job_end_operation(struct device_job *device_job, struct operation *operation,
                              bool succeeded) {
  operation->state = succeeded ? OPERATION_SUCCEEDED : OPERATION_FAILED;
  device_job->pending_operations--;
  begin_if_ready(device_job);
}

/* No copy may touch the user's buffers once the job is over. */
static void await_copies(struct device_job *device_job) {
  struct device_queue *queue = &device_job->device->queue;
  int limit_ms = device_job->job->error.result ? GRACE_MS : device_job->timeout_ms;
  while (!queue_is_idle(queue) && !queue_inspect(queue, limit_ms, clock_now()))
    queue_sleep(queue, clock_now() + INSPECTION_INTERVAL);
}

static void mark_ended(struct device_job *device_job) {
  progress_count_staging(-device_job->is_staged);
  list_append(&device_job->device->ended, &device_job->ended_link);
  free_ended(device_job->device);
}

static void release_caller(struct device_job *device_job, const struct error *error) {
  struct blocked_caller *caller = device_job->blocked_caller;
  if (caller) {
    list_remove(&device_job->caller_link);
    if (!caller->error->result)
      *caller->error = *error;
  }
  mark_ended(device_job);
}

static void release_queue(struct work_item *work) {
  struct device_job *device_job = CONTAINER_OF(work, struct device_job, work);
  struct device_queue *queue = &device_job->device->queue;
  struct error error = {ecclSuccess, ""};
  if (!list_empty(&device_job->operations)) {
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
  release_caller(device_job, job->error.result ? &job->error : &error);
  job_count_down(job, error.result ? &error : NULL);
  progress_hand_over();
}

static void end_job(struct job *job) {
  struct device_job *device_job = job->device_job;
  if (!(device_job->needs & DEVICE_JOB_HOLD)) {
    mark_ended(device_job);
    return;
  }
  device_staging_end(&device_job->operations, &device_job->device->queue);
  /* Only a hold or a copy can block, and so needs a worker. */
  if (!device_job->has_hold && queue_is_idle(&device_job->device->queue)) {
    const struct error *error = &device_job->device->queue.error;
    if (!list_empty(&device_job->operations) && !job->error.result)
      job->error = *error;
    release_caller(device_job, &job->error);
    return;
  }
  job->pending = 1;
  device_job->work.run = release_queue;
  worker_pool_submit(&device_job->work);
}

/* ---- Submitting jobs to the native queue ---- */

void device_job_queue(struct device_job *device_job, struct list *queued) {
  struct job *job = device_job->job;
  device_job->begin = job->begin;
  job->begin = on_first_in_stream;
  job->end = end_job;
  job->pending++; /* until begin_job */
  device_job->number = job->stream->jobs_queued;
  list_append(queued, &device_job->caller_link);
}

/* This and submit_hold run without the lock. No other thread reads what they write until
 * `is_submitted` is set. */
static void submit_mark(struct device_job *device_job) {
  struct device_stream *device = device_job->device;
  struct device_queue *queue = &device->queue;
  device_job->is_staged =
      device_staging_classify(&device_job->operations, queue, device->force_staging);
  if (device_job->needs & DEVICE_JOB_MARK)
    device_job->has_mark =
        !adaptor_check(queue->adaptor, "mark the native stream",
                       queue->adaptor->mark(queue->state, &device_job->mark), &device_job->error);
  /* Pinning memory would ruin the capture of a CUDA graph, which the mark refuses. It must come
   * before the hold, since some runtimes wait for the device to pin memory. */
  if (device_job->is_staged && !queue->staging && !device_job->error.result)
    queue_allocate_staging(queue, STAGING_BYTES, &device_job->error);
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
    list_append(&device->marked, &device_job->marked_link);
    if (!device->is_waiting_for_marks)
      worker_pool_submit(&device->mark_waiter);
    device->is_waiting_for_marks = true;
  }
  begin_if_ready(device_job);
}

bool device_stream_blocks_caller(const struct device_stream *device, enum device_job_needs needs) {
  return needs & DEVICE_JOB_HOLD && !device->queue.adaptor->hold;
}

static const struct device_job *first_awaited(const struct wait *wait) {
  return LIST_FIRST(&CONTAINER_OF(wait, struct blocked_caller, wait)->device_jobs,
                    struct device_job, caller_link);
}

static bool have_all_ended(const struct wait *wait) {
  return !first_awaited(wait);
}

static struct comm_context *awaited_context(const struct wait *wait) {
  const struct device_job *first = first_awaited(wait);
  return first ? jobs_context(first->job->stream) : NULL;
}

ecclResult_t device_jobs_submit(struct list *queued, struct error *error) {
  /* Host jobs of the same group may have begun, and must not wait for the adaptor's calls. */
  progress_hand_over();
  /* Another thread may still be submitting an earlier job of the same stream. */
  LIST_FOR_EACH(struct device_job, device_job, queued, caller_link) {
    while (device_job->device->jobs_submitted != device_job->number)
      library_sleep(clock_now() + SECOND);
  }
  library_unlock();
  /* All marks come before any hold, because two of the streams may wrap one native queue. */
  LIST_FOR_EACH(struct device_job, device_job, queued, caller_link) {
    submit_mark(device_job);
  }
  LIST_FOR_EACH(struct device_job, device_job, queued, caller_link) {
    submit_hold(device_job);
  }
  library_lock();
  error->result = ecclSuccess;
  struct blocked_caller caller = {{have_all_ended, awaited_context, NULL, NEVER}, .error = error};
  list_init(&caller.device_jobs);
  for (struct device_job *device_job;
       (device_job = LIST_POP(queued, struct device_job, caller_link));) {
    if (device_job->error.result && !error->result)
      *error = device_job->error;
    if (device_stream_blocks_caller(device_job->device, device_job->needs)) {
      device_job->blocked_caller = &caller;
      list_append(&caller.device_jobs, &device_job->caller_link);
    }
    note_submitted(device_job);
  }
  library_wake_sleepers();
  if (!have_all_ended(&caller.wait))
    progress_wait(&caller.wait);
  return error->result;
}

/* ---- Creating and freeing ---- */

bool device_job_create(struct job *job, enum device_job_needs needs) {
  struct device_job *device_job = job->device_job = calloc(1, sizeof *device_job);
  if (!device_job)
    return false;
  device_job->device = job->stream->device;
  device_job->job = job;
  device_job->needs = needs;
  list_init(&device_job->operations);
  return true;
}

void device_job_add_operation(struct device_job *device_job, struct operation *operation) {
  list_append(&device_job->operations, &operation->device_link);
  device_job->pending_operations++;
  int timeout_ms = request_timeout_ms(&operation->leader->request);
  if (timeout_ms && (!device_job->timeout_ms || timeout_ms < device_job->timeout_ms))
    device_job->timeout_ms = timeout_ms;
}

void device_job_free(struct device_job *device_job) {
  if (!device_job)
    return;
  for (struct operation *operation;
       (operation = LIST_POP(&device_job->operations, struct operation, device_link));)
    operation_free(operation);
  free(device_job);
}

/* Called without the lock. */
static ecclResult_t open_queue(struct device_stream *device, const char *name, void *native,
                               struct error *error) {
  struct settings settings;
  TRY(settings_read(&settings, error));
  device->force_staging = settings.force_staging;
  device->pool.queue = &device->queue;
  device->mark_waiter.run = wait_for_marks;
  list_init(&device->marked);
  list_init(&device->ended);
  const ecclDeviceAdaptor_t *adaptor = NULL;
  TRY(registry_find(name, &adaptor, error));
  return queue_open(&device->queue, adaptor, native, progress_hand_over, error);
}

ecclResult_t device_stream_open(struct device_stream **device, const char *adaptor, void *native,
                                struct error *error) {
  TRY(worker_pool_acquire(error));
  library_unlock();
  struct device_stream *opened = calloc(1, sizeof *opened);
  ecclResult_t result =
      opened ? open_queue(opened, adaptor, native, error) : error_no_memory(error);
  library_lock();
  if (result) {
    free(opened);
    worker_pool_release();
    return result;
  }
  *device = opened;
  return ecclSuccess;
}

void device_stream_close(struct device_stream *device) {
  while (device->is_waiting_for_marks || !queue_is_idle(&device->queue))
    queue_sleep(&device->queue, NEVER);
  free_ended(device);
  worker_pool_release();
  library_unlock();
  queue_close(&device->queue);
  free(device);
  library_lock();
}
