#include "stream/stream.h"

#include "api/report.h"
#include "base/lock.h"
#include "p2p/message.h"
#include "stream/device_stream.h"

#include <stdlib.h>

/* ---- Running jobs ---- */

static void run_jobs(struct ecclStream *stream) {
  for (struct job *job; (job = LIST_FIRST(&stream->jobs, struct job, link));) {
    if (!job->begun) {
      job->begun = true;
      job->begin(job);
    }
    if (job->pending || (job->device_job && !device_job_try_end(job)))
      return;
    if (job->error.result && !stream->error.result)
      stream->error = job->error;
    free(LIST_POP(&stream->jobs, struct job, link));
    stream->jobs_done++;
    library_wake_sleepers();
  }
}

/* Through events, one stream can set off any number of others; a queue keeps that from recursing.
 */
static void advance(struct ecclStream *stream) {
  static struct list due = LIST_INITIALIZER(due);
  static bool is_advancing;
  list_move(&due, &stream->link);
  if (is_advancing)
    return;
  is_advancing = true;
  while ((stream = LIST_POP(&due, struct ecclStream, link)))
    run_jobs(stream);
  is_advancing = false;
}

ecclResult_t stream_prepare(struct ecclStream *stream, struct job *job, enum device_job_needs needs,
                            struct error *error) {
  TRY(stream_check(stream, error));
  job->stream = stream;
  job->device_job = NULL;
  job->waiters = NULL;
  job->begun = false;
  job->error.result = ecclSuccess;
  return stream->device ? device_job_create(job, needs, error) : ecclSuccess;
}

void stream_queue(struct job *job, struct list *issued) {
  struct ecclStream *stream = job->stream;
  if (job->device_job)
    device_job_queue(job->device_job, issued);
  list_append(&stream->jobs, &job->link);
  stream->jobs_queued++;
  advance(stream);
}

ecclResult_t stream_issue(struct job *job, struct error *error) {
  struct list issued = LIST_INITIALIZER(issued);
  stream_queue(job, &issued);
  return list_empty(&issued) ? ecclSuccess : device_jobs_submit(&issued, error);
}

void job_count_down(struct job *job, const struct error *error) {
  if (error && !job->error.result)
    job->error = *error;
  if (--job->pending == 0 && job->begun)
    advance(job->stream);
}

/* ---- Waiting ---- */

struct comm_context *stream_context(const struct ecclStream *stream) {
  const struct job *job = LIST_FIRST(&stream->jobs, struct job, link);
  return job && job->context ? job->context(job) : NULL;
}

static enum waiting most_urgent(const struct waiters *waiters, enum waiting least) {
  enum waiting waiting = WAITING_UNTIMED;
  while (waiting > least && !waiters->counts[waiting])
    waiting--;
  return waiting;
}

enum waiting stream_waiting(const struct ecclStream *stream) {
  /* The work on a native queue cannot be seen. */
  if (stream->device)
    return WAITING_UNTIMED;
  enum waiting waiting = most_urgent(&stream->waiters, WAITING_NONE);
  const struct job *job = LIST_FIRST(&stream->jobs, struct job, link);
  while (job && (job = LIST_NEXT(&stream->jobs, job, link))) {
    if (!job->waiters)
      return WAITING_UNTIMED;
    waiting = most_urgent(job->waiters, waiting);
  }
  return waiting;
}

bool waiters_wait(struct waiters *waiters, const struct wait *wait) {
  int *count = &waiters->counts[wait->deadline == NEVER ? WAITING_UNTIMED : WAITING_TIMED];
  ++*count;
  bool is_over = progress_wait(wait);
  --*count;
  return is_over;
}

void waiters_poll(struct waiters *waiters) {
  progress_expedite();
  if (!messages_are_stranded())
    return;
  waiters->counts[WAITING_POLL]++;
  tasks_advance(NULL);
  waiters->counts[WAITING_POLL]--;
  progress_hand_over();
}

struct drain {
  struct wait wait;
  const struct ecclStream *stream;
  uint64_t jobs;
};

static bool is_drained(const struct wait *wait) {
  const struct drain *drain = CONTAINER_OF(wait, struct drain, wait);
  return drain->stream->jobs_done >= drain->jobs;
}

static struct comm_context *drain_context(const struct wait *wait) {
  return stream_context(CONTAINER_OF(wait, struct drain, wait)->stream);
}

ecclResult_t stream_synchronize(struct ecclStream *stream, int64_t deadline, struct error *error) {
  TRY(stream_check(stream, error));
  TRY(progress_check_may_block(error));
  struct drain drain = {{is_drained, drain_context, NULL, deadline}, stream, stream->jobs_queued};
  if (!waiters_wait(&stream->waiters, &drain.wait))
    return ecclInProgress;
  if (!stream->error.result)
    return ecclSuccess;
  *error = stream->error;
  stream->error.result = ecclSuccess;
  stream->failed_outputs.count = 0;
  return error->result;
}

ecclResult_t deadline_after(int timeout_ms, int64_t *deadline, struct error *error) {
  if (timeout_ms < 0)
    return error_set(error, ecclInvalidArgument, "timeoutMs is %d, and must not be negative",
                     timeout_ms);
  *deadline = clock_now() + timeout_ms * MILLISECOND;
  return ecclSuccess;
}

static ecclResult_t synchronize(const char *call, ecclStream_t stream, int64_t deadline) {
  if (!stream)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = stream_synchronize(stream, deadline, &error);
  library_unlock();
  return report_wait(call, result, &error);
}

ecclResult_t ecclStreamSynchronize(ecclStream_t stream) {
  return synchronize(__func__, stream, NEVER);
}

ecclResult_t ecclStreamSynchronizeFor(ecclStream_t stream, int timeoutMs) {
  struct error error;
  int64_t deadline = 0;
  if (deadline_after(timeoutMs, &deadline, &error))
    return report_rejection(__func__, NULL, &error);
  return synchronize(__func__, stream, deadline);
}

ecclResult_t ecclStreamQuery(ecclStream_t stream) {
  if (!stream)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = stream_check(stream, &error);
  if (result == ecclSuccess && !list_empty(&stream->jobs))
    waiters_poll(&stream->waiters);
  if (result == ecclSuccess && !list_empty(&stream->jobs))
    result = ecclInProgress;
  else if (result == ecclSuccess && (result = stream->error.result))
    error = stream->error;
  library_unlock();
  return report_wait(__func__, result, &error);
}

/* ---- A stream's life ---- */

void stream_init(struct ecclStream *stream) {
  stream->device = NULL;
  list_init(&stream->jobs);
  list_init(&stream->link);
  stream->jobs_queued = stream->jobs_done = 0;
  stream->generation = library_generation;
  stream->waiters = (struct waiters){0};
  stream->timeout_ms = ECCL_CONFIG_UNDEF_INT;
  stream->failed_outputs.count = 0;
  stream->open_job = NULL;
  stream->error.result = ecclSuccess;
}

ecclResult_t stream_check(const struct ecclStream *stream, struct error *error) {
  if (stream->generation == library_generation)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "the stream belongs to the process that this one was forked from");
}

ecclResult_t stream_create(struct ecclStream **stream, struct error *error) {
  struct ecclStream *made = malloc(sizeof *made);
  ecclResult_t result = made ? progress_acquire(error) : error_no_memory(error);
  if (result) {
    free(made);
    return result;
  }
  stream_init(made);
  *stream = made;
  return ecclSuccess;
}

ecclResult_t ecclStreamCreate(ecclStream_t *stream) {
  REQUIRE(NULL, stream);
  struct error error;
  library_lock();
  ecclResult_t result = stream_create(stream, &error);
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclStreamSetTimeout(ecclStream_t stream, int timeoutMs) {
  REQUIRE(NULL, stream);
  struct error error;
  if (timeoutMs < 0 && timeoutMs != ECCL_CONFIG_UNDEF_INT) {
    error_describe(&error, ecclInvalidArgument, "timeoutMs is %d; give 0 for none", timeoutMs);
    return report_rejection(__func__, NULL, &error);
  }
  stream->timeout_ms = timeoutMs;
  return ecclSuccess;
}

ecclResult_t ecclStreamDestroy(ecclStream_t stream) {
  if (!stream || stream->generation != library_generation)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = progress_check_may_block(&error);
  if (result == ecclSuccess) {
    /* A callback may queue more. */
    while (!list_empty(&stream->jobs))
      stream_synchronize(stream, NEVER, &error);
    if (stream->device)
      device_stream_close(stream->device);
    free(stream);
    progress_release();
  }
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

/* ---- Callbacks ---- */

struct callback {
  struct job job;
  struct work_item deferred;
  void (*function)(ecclResult_t result, void *argument);
  void *argument;
  ecclResult_t result;
};

static void run_callback(struct work_item *deferred) {
  struct callback *callback = CONTAINER_OF(deferred, struct callback, deferred);
  library_unlock();
  callback->function(callback->result, callback->argument);
  library_lock();
  job_count_down(&callback->job, NULL);
}

static void begin_callback(struct job *job) {
  struct callback *callback = CONTAINER_OF(job, struct callback, job);
  callback->result = job->stream->error.result;
  progress_defer(&callback->deferred);
}

ecclResult_t ecclStreamAddCallback(ecclStream_t stream, void (*fn)(ecclResult_t result, void *arg),
                                   void *arg) {
  REQUIRE(NULL, stream);
  REQUIRE(NULL, fn);
  struct error error;
  struct callback *callback = malloc(sizeof *callback);
  if (!callback) {
    (void)error_no_memory(&error);
    return report_rejection(__func__, NULL, &error);
  }
  *callback = (struct callback){.job = {.begin = begin_callback, .pending = 1},
                                .deferred.run = run_callback,
                                .function = fn,
                                .argument = arg};
  library_lock();
  ecclResult_t result = stream_prepare(stream, &callback->job, DEVICE_JOB_MARK, &error);
  if (result)
    free(callback);
  else
    (void)stream_issue(&callback->job, &error); /* the callback itself hears of a failure */
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}
