#include "stream/event.h"

#include "base/fork.h"
#include "stream/stream.h"

#include <stdlib.h>

struct record {
  int references;
  const struct ecclStream *stream; /* NULL once the record is complete */
  struct list waiting_jobs;
  struct waiters waiters; /* the waiting threads and jobs */
  struct list callbacks;
  /* The stream's, at the time when the record completed. */
  struct error error;
  struct failed_outputs failed_outputs; /* valid only if there is an error */
};

/* The job that completes a record, or a job that waits for it. */
struct event_job {
  struct job job;
  struct record *record;
  struct list link; /* in the record's waiting_jobs */
};

struct callback {
  struct list link; /* for an event's callback, which is from malloc */
  callback_function *function;
  void *argument;
  ecclResult_t result;
};

struct callback_job {
  struct job job;
  struct callback callback;
  struct work_item work;
};

static struct record *hold(struct record *record) {
  record->references++;
  return record;
}

static void drop(struct record *record) {
  if (record && --record->references == 0)
    free(record);
}

void event_clear(struct ecclEvent *event) {
  drop(event->record);
  event->record = NULL;
}

/* ---- Running callbacks ---- */

/* Events' callbacks run in batches, since each taking of the lock may hold up a call. */
static void run_due_callbacks(struct work_item *unused);

#define DUE_INITIALIZER                                                                            \
  { {LIST_INITIALIZER(due.work.link), run_due_callbacks}, LIST_INITIALIZER(due.callbacks) }

static struct due_callbacks {
  struct work_item work;
  struct list callbacks;
} due = DUE_INITIALIZER;

AFTER_FORK_IN_CHILD() {
  due = (struct due_callbacks)DUE_INITIALIZER;
}

static void run_due_callbacks(struct work_item *unused) {
  (void)unused;
  struct list batch = LIST_INITIALIZER(batch);
  for (struct callback *callback; (callback = LIST_POP(&due.callbacks, struct callback, link));)
    list_append(&batch, &callback->link);
  library_unlock();
  for (struct callback *callback; (callback = LIST_POP(&batch, struct callback, link));) {
    callback->function(callback->result, callback->argument);
    free(callback);
  }
  library_lock();
}

/* A thread that waits for the record is about to go on, and waking another would delay it. */
static void schedule_callbacks(struct record *record) {
  if (list_empty(&record->callbacks))
    return;
  if (list_empty(&due.callbacks))
    progress_defer(&due.work);
  for (struct callback *callback;
       (callback = LIST_POP(&record->callbacks, struct callback, link));) {
    callback->result = record->error.result;
    list_append(&due.callbacks, &callback->link);
  }
  const int *waiters = record->waiters.counts;
  if (!list_empty(&record->waiting_jobs) || !(waiters[WAITING_TIMED] || waiters[WAITING_UNTIMED]))
    progress_wake();
}

static void run_stream_callback(struct work_item *work) {
  struct callback_job *job = CONTAINER_OF(work, struct callback_job, work);
  library_unlock();
  job->callback.function(job->callback.result, job->callback.argument);
  library_lock();
  job_count_down(&job->job, NULL);
}

static void begin_callback(struct job *begun) {
  struct callback_job *job = CONTAINER_OF(begun, struct callback_job, job);
  job->callback.result = begun->stream->error.result;
  job->work.run = run_stream_callback;
  progress_defer(&job->work);
  progress_wake();
}

ecclResult_t event_add_stream_callback(struct ecclStream *stream, callback_function *function,
                                       void *argument, struct error *error) {
  struct job *job = stream_new_job(stream, sizeof(struct callback_job), DEVICE_JOB_MARK, error);
  if (!job)
    return error->result;
  job->begin = begin_callback;
  job->pending = 1;
  CONTAINER_OF(job, struct callback_job, job)->callback =
      (struct callback){.function = function, .argument = argument};
  /* If the device fails, the callback still runs, and is given that error. */
  (void)stream_issue(job, error);
  return ecclSuccess;
}

/* ---- Jobs that wait for a record ---- */

static void release_waiting_job(struct event_job *waiter) {
  struct record *record = waiter->record;
  /* On a device stream the job outlives its reference to the record. */
  waiter->job.context = NULL;
  if (record->error.result)
    failed_outputs_merge(&waiter->job.stream->failed_outputs, &record->failed_outputs);
  job_count_down(&waiter->job, record->error.result ? &record->error : NULL);
  drop(record);
}

static void await_record(struct job *job) {
  struct event_job *waiter = CONTAINER_OF(job, struct event_job, job);
  if (!waiter->record->stream) {
    release_waiting_job(waiter);
    return;
  }
  list_append(&waiter->record->waiting_jobs, &waiter->link);
  waiter->record->waiters.counts[WAITING_UNTIMED]++;
}

static struct comm_context *awaited_context(const struct job *job) {
  const struct record *record = CONTAINER_OF(job, struct event_job, job)->record;
  return record->stream ? jobs_context(record->stream) : NULL;
}

ecclResult_t event_wait_on_stream(struct ecclEvent *event, struct ecclStream *stream,
                                  struct error *error) {
  struct record *record = event->record;
  if (!record || (!record->stream && !record->error.result))
    return stream_check(stream, error);
  struct job *job = stream_new_job(stream, sizeof(struct event_job), DEVICE_JOB_HOLD, error);
  if (!job)
    return error->result;
  job->begin = await_record;
  job->context = awaited_context;
  job->pending = 1;
  CONTAINER_OF(job, struct event_job, job)->record = hold(record);
  return stream_issue(job, error);
}

/* ---- Recording ---- */

static void complete_record(struct job *job) {
  struct record *record = CONTAINER_OF(job, struct event_job, job)->record;
  if (job->stream->error.result) {
    record->error = job->stream->error;
    record->failed_outputs = job->stream->failed_outputs;
  }
  record->stream = NULL;
  schedule_callbacks(record);
  for (struct event_job *waiter;
       (waiter = LIST_POP(&record->waiting_jobs, struct event_job, link));)
    release_waiting_job(waiter);
  drop(record);
}

ecclResult_t event_record(struct ecclEvent *event, struct ecclStream *stream, struct error *error) {
  if (!stream || stream_is_idle(stream)) {
    event_clear(event);
    return ecclSuccess;
  }
  struct record *record = malloc(sizeof *record);
  if (!record)
    return error_no_memory(error);
  struct job *job = stream_new_job(stream, sizeof(struct event_job), DEVICE_JOB_MARK, error);
  if (!job) {
    free(record);
    return error->result;
  }
  record->references = 1;
  record->stream = stream;
  list_init(&record->waiting_jobs);
  record->waiters = (struct waiters){0};
  list_init(&record->callbacks);
  record->error.result = ecclSuccess;
  drop(event->record);
  event->record = record;

  job->begin = complete_record;
  job->waiters = &record->waiters;
  CONTAINER_OF(job, struct event_job, job)->record = hold(record);
  return stream_issue(job, error);
}

/* ---- Threads and callbacks that wait for a record ---- */

static ecclResult_t wait_for_record(struct record *record, int64_t deadline, struct error *error) {
  if (record->stream) {
    TRY(stream_check(record->stream, error));
    if (deadline) {
      TRY(progress_check_may_block(error));
      jobs_wait(&record->stream, UINT64_MAX, &record->waiters, deadline);
    } else {
      jobs_poll(&record->waiters);
    }
    if (record->stream)
      return ecclInProgress;
  }
  if (record->error.result)
    *error = record->error;
  return record->error.result;
}

ecclResult_t event_synchronize(struct ecclEvent *event, int64_t deadline, struct error *error) {
  struct record *record = event->record;
  ecclResult_t result = record ? wait_for_record(hold(record), deadline, error) : ecclSuccess;
  drop(record);
  return result;
}

ecclResult_t event_add_callback(struct ecclEvent *event, callback_function *function,
                                void *argument, struct error *error) {
  struct record *record = event->record;
  /* The record's stream may have been destroyed, and the progress thread may have ended with it. */
  if (!record || !record->stream) {
    ecclResult_t result = record ? record->error.result : ecclSuccess;
    library_unlock();
    function(result, argument);
    library_lock();
    return ecclSuccess;
  }
  TRY(stream_check(record->stream, error));
  struct callback *callback = malloc(sizeof *callback);
  if (!callback)
    return error_no_memory(error);
  *callback = (struct callback){.function = function, .argument = argument};
  list_append(&record->callbacks, &callback->link);
  return ecclSuccess;
}
