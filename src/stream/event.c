/* An event is a handle on its latest record, a point in a stream. Those who wait keep the record,
 * so the event can be recorded again or destroyed meanwhile. */
#include "api/report.h"
#include "base/lock.h"
#include "stream/stream.h"

#include <stdlib.h>

struct record {
  int references;
  const struct ecclStream *stream; /* NULL once it is reached */
  struct list waiting_jobs;
  struct waiters waiters; /* those jobs too */
  struct list callbacks;
  struct error error;
  struct failed_outputs failed_outputs; /* if there is an error */
};

struct ecclEvent {
  struct record *record;
};

/* The job that reaches a record, or one that waits for it. */
struct event_job {
  struct job job;
  struct record *record;
  struct list link; /* among the waiting jobs */
};

struct event_callback {
  struct work_item deferred; /* its link is in the record's callbacks until the record is reached */
  void (*function)(ecclResult_t result, void *argument);
  void *argument;
  struct record *record;
};

static struct record *hold(struct record *record) {
  record->references++;
  return record;
}

static void drop(struct record *record) {
  if (record && --record->references == 0)
    free(record);
}

static struct comm_context *record_context(const struct record *record) {
  return record->stream ? stream_context(record->stream) : NULL;
}

/* ---- Jobs ---- */

static void release_waiter(struct event_job *waiter) {
  struct record *record = waiter->record;
  /* The job of a device stream goes on for a moment, and the record may not. */
  waiter->job.context = NULL;
  if (record->error.result)
    failed_outputs_merge(&waiter->job.stream->failed_outputs, &record->failed_outputs);
  job_count_down(&waiter->job, record->error.result ? &record->error : NULL);
  drop(record);
}

static void complete_record(struct job *job) {
  struct record *record = CONTAINER_OF(job, struct event_job, job)->record;
  if (job->stream->error.result) {
    record->error = job->stream->error;
    record->failed_outputs = job->stream->failed_outputs;
  }
  record->stream = NULL;
  for (struct work_item *deferred;
       (deferred = LIST_POP(&record->callbacks, struct work_item, link));)
    progress_defer(deferred);
  for (struct event_job *waiter;
       (waiter = LIST_POP(&record->waiting_jobs, struct event_job, link));)
    release_waiter(waiter);
  drop(record);
}

static void await_record(struct job *job) {
  struct event_job *waiter = CONTAINER_OF(job, struct event_job, job);
  if (!waiter->record->stream) {
    release_waiter(waiter);
    return;
  }
  list_append(&waiter->record->waiting_jobs, &waiter->link);
  waiter->record->waiters.counts[WAITING_UNTIMED]++;
}

static struct comm_context *awaited_context(const struct job *job) {
  return record_context(CONTAINER_OF(job, struct event_job, job)->record);
}

/* NULL after an error. */
static struct job *prepare_job(struct ecclStream *stream, struct record *record, bool waits,
                               struct error *error) {
  struct event_job *job = malloc(sizeof *job);
  if (job ? stream_prepare(stream, &job->job, waits ? DEVICE_JOB_HOLD : DEVICE_JOB_MARK, error)
          : error_no_memory(error)) {
    free(job);
    return NULL;
  }
  job->job.begin = waits ? await_record : complete_record;
  job->job.context = waits ? awaited_context : NULL;
  job->job.pending = waits;
  job->job.waiters = waits ? NULL : &record->waiters;
  job->record = hold(record);
  return &job->job;
}

static ecclResult_t record_event(struct ecclEvent *event, struct ecclStream *stream,
                                 struct error *error) {
  struct record *record = NULL;
  struct job *job = NULL;
  if (stream) {
    if (!(record = malloc(sizeof *record)))
      return error_no_memory(error);
    record->references = 1;
    record->stream = stream;
    record->error.result = ecclSuccess;
    list_init(&record->waiting_jobs);
    record->waiters = (struct waiters){0};
    list_init(&record->callbacks);
    if (!(job = prepare_job(stream, record, false, error))) {
      free(record);
      return error->result;
    }
  }
  drop(event->record);
  event->record = record;
  return job ? stream_issue(job, error) : ecclSuccess;
}

static ecclResult_t wait_on_stream(struct ecclStream *stream, struct record *record,
                                   struct error *error) {
  if (!record || (!record->stream && !record->error.result))
    return stream_check(stream, error);
  struct job *job = prepare_job(stream, record, true, error);
  return job ? stream_issue(job, error) : error->result;
}

ecclResult_t ecclEventRecord(ecclEvent_t event, ecclStream_t stream) {
  REQUIRE(NULL, event);
  struct error error;
  library_lock();
  ecclResult_t result = record_event(event, stream, &error);
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

/* ---- Waiting ---- */

struct record_wait {
  struct wait wait;
  struct record *record;
};

static bool is_complete(const struct wait *wait) {
  return !CONTAINER_OF(wait, struct record_wait, wait)->record->stream;
}

static struct comm_context *wait_context(const struct wait *wait) {
  return record_context(CONTAINER_OF(wait, struct record_wait, wait)->record);
}

/* A deadline of 0 only looks. */
static ecclResult_t await(struct record *record, int64_t deadline, struct error *error) {
  if (record->stream) {
    TRY(stream_check(record->stream, error));
    struct record_wait waiting = {{is_complete, wait_context, NULL, deadline}, record};
    if (deadline) {
      TRY(progress_check_may_block(error));
      waiters_wait(&record->waiters, &waiting.wait);
    } else {
      waiters_poll(&record->waiters);
    }
    if (record->stream)
      return ecclInProgress;
  }
  if (record->error.result)
    *error = record->error;
  return record->error.result;
}

static ecclResult_t synchronize(const char *call, ecclEvent_t event, int64_t deadline) {
  if (!event)
    return report_null(call, NULL, "event");
  struct error error;
  library_lock();
  struct record *record = event->record;
  ecclResult_t result = record ? await(hold(record), deadline, &error) : ecclSuccess;
  drop(record);
  library_unlock();
  return report_wait(call, result, &error);
}

ecclResult_t ecclEventQuery(ecclEvent_t event) {
  return synchronize(__func__, event, 0);
}

ecclResult_t ecclEventSynchronize(ecclEvent_t event) {
  return synchronize(__func__, event, NEVER);
}

ecclResult_t ecclEventSynchronizeFor(ecclEvent_t event, int timeoutMs) {
  struct error error;
  int64_t deadline = 0;
  if (deadline_after(timeoutMs, &deadline, &error))
    return report_rejection(__func__, NULL, &error);
  return synchronize(__func__, event, deadline);
}

ecclResult_t ecclStreamWaitEvent(ecclStream_t stream, ecclEvent_t event) {
  REQUIRE(NULL, event);
  if (!stream)
    return synchronize(__func__, event, NEVER);
  struct error error;
  library_lock();
  ecclResult_t result = wait_on_stream(stream, event->record, &error);
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

/* ---- Callbacks ---- */

static void run_event_callback(struct work_item *deferred) {
  struct event_callback *callback = CONTAINER_OF(deferred, struct event_callback, deferred);
  ecclResult_t result = callback->record->error.result;
  drop(callback->record);
  library_unlock();
  callback->function(result, callback->argument);
  free(callback);
  library_lock();
}

/* Only a stream keeps the progress thread running, so with nothing pending the caller runs it. */
ecclResult_t ecclEventAddCallback(ecclEvent_t event, void (*fn)(ecclResult_t result, void *arg),
                                  void *arg) {
  REQUIRE(NULL, event);
  REQUIRE(NULL, fn);
  struct error error;
  struct event_callback *callback = malloc(sizeof *callback);
  library_lock();
  struct record *record = event->record;
  bool is_pending = record && record->stream;
  ecclResult_t outcome = record ? record->error.result : ecclSuccess;
  ecclResult_t result = !callback    ? error_no_memory(&error)
                        : is_pending ? stream_check(record->stream, &error)
                                     : ecclSuccess;
  if (is_pending && result == ecclSuccess) {
    *callback = (struct event_callback){{.run = run_event_callback}, fn, arg, hold(record)};
    list_append(&record->callbacks, &callback->deferred.link);
  } else {
    free(callback);
  }
  library_unlock();
  if (result)
    return report_rejection(__func__, NULL, &error);
  if (!is_pending)
    fn(outcome, arg);
  return ecclSuccess;
}

/* ---- An event's life ---- */

ecclResult_t ecclEventCreate(ecclEvent_t *event) {
  REQUIRE(NULL, event);
  if ((*event = calloc(1, sizeof **event)))
    return ecclSuccess;
  struct error error;
  (void)error_no_memory(&error);
  return report_rejection(__func__, NULL, &error);
}

ecclResult_t ecclEventDestroy(ecclEvent_t event) {
  if (!event)
    return ecclSuccess;
  library_lock();
  drop(event->record);
  library_unlock();
  free(event);
  return ecclSuccess;
}
