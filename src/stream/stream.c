#include "stream/stream.h"

#include <stdlib.h>

/* ---- A stream's life ---- */

void stream_init(struct ecclStream *stream) {
  stream->device = NULL;
  list_init(&stream->jobs);
  list_init(&stream->link);
  stream->jobs_queued = stream->jobs_done = 0;
  atomic_init(&stream->arena, NULL);
  stream->generation = library_generation;
  stream->waiters = (struct waiters){0};
  atomic_init(&stream->timeout_ms, ECCL_CONFIG_UNDEF_INT);
  stream->open_job = NULL;
  stream->error.result = ecclSuccess;
  stream->failed_outputs.count = 0;
}

static void free_stream(struct ecclStream *stream) {
  if (stream->device)
    device_stream_close(stream->device);
  free(stream);
}

ecclResult_t stream_create(struct ecclStream **stream, const char *adaptor, void *native,
                           struct error *error) {
  struct ecclStream *created = malloc(sizeof *created);
  if (!created)
    return error_no_memory(error);
  stream_init(created);
  if ((adaptor && device_stream_open(&created->device, adaptor, native, error)) ||
      progress_acquire(error)) {
    free_stream(created);
    return error->result;
  }
  *stream = created;
  return ecclSuccess;
}

ecclResult_t stream_destroy(struct ecclStream *stream, struct error *error) {
  /* In a forked child, the threads that would finish the jobs do not exist. */
  if (stream->generation != library_generation)
    return ecclSuccess;
  TRY(progress_check_may_block(error));
  /* A callback may queue more jobs. */
  while (!list_empty(&stream->jobs))
    stream_synchronize(stream, NEVER, error);
  free_stream(stream);
  progress_release();
  return ecclSuccess;
}

ecclResult_t stream_check(const struct ecclStream *stream, struct error *error) {
  if (stream->generation == library_generation)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "the stream belongs to the process that this one was forked from");
}

/* ---- Adding jobs ---- */

ecclResult_t stream_check_job(const struct ecclStream *stream, enum device_job_needs needs,
                              struct error *error) {
  TRY(stream_check(stream, error));
  if (stream->device && device_stream_blocks_caller(stream->device, needs))
    return progress_check_may_block(error);
  return ecclSuccess;
}

struct job *stream_new_job(struct ecclStream *stream, size_t size, enum device_job_needs needs,
                           struct error *error) {
  ASSERT_ARENA_LOCKED(NULL);
  if (stream_check_job(stream, needs, error))
    return NULL;
  struct job *job = malloc(size);
  if (job) {
    job->stream = stream;
    job->end = NULL;
    job->context = NULL;
    job->task = NULL;
    job->device_job = NULL;
    job->waiters = NULL;
    job->pending = 0;
    job->begun = false;
    job->error.result = ecclSuccess;
    if (!stream->device || device_job_create(job, needs))
      return job;
  }
  free(job);
  (void)error_no_memory(error);
  return NULL;
}

ecclResult_t stream_issue_all(struct list *jobs, struct error *error) {
  struct list device_jobs = LIST_INITIALIZER(device_jobs);
  for (struct job *job; (job = LIST_POP(jobs, struct job, link));) {
    if (job->device_job)
      device_job_queue(job->device_job, &device_jobs);
    job_queue(job);
  }
  return list_empty(&device_jobs) ? ecclSuccess : device_jobs_submit(&device_jobs, error);
}

ecclResult_t stream_issue(struct job *job, struct error *error) {
  struct list jobs = LIST_INITIALIZER(jobs);
  list_append(&jobs, &job->link);
  return stream_issue_all(&jobs, error);
}

/* ---- Waiting ---- */

static bool is_parked_in(const struct ecclStream *stream, const struct arena *arena) {
  const struct task *task = jobs_task(stream);
  return task && comm_shared_arena(task->shared) == arena && task_is_parked(task);
}

void stream_lock_for_wait(const struct ecclStream *stream) {
  struct arena *arena = stream_arena(stream);
  if (!arena || !backoff_may_spin() || stream->generation != library_generation) {
    library_lock();
    return;
  }
  arena_lock(arena);
  if (arena != stream_arena(stream) || !(list_empty(&stream->jobs) || is_parked_in(stream, arena)))
    library_make_whole();
}

ecclResult_t stream_synchronize(struct ecclStream *stream, int64_t deadline, struct error *error) {
  TRY(stream_check(stream, error));
  TRY(progress_check_may_block(error));
  const struct ecclStream *awaited = stream;
  if (!jobs_wait(&awaited, stream->jobs_queued, &stream->waiters, deadline))
    return ecclInProgress;
  if (!stream->error.result)
    return ecclSuccess;
  *error = stream->error;
  stream->error.result = ecclSuccess;
  stream->failed_outputs.count = 0;
  return error->result;
}

ecclResult_t stream_query(struct ecclStream *stream, struct error *error) {
  TRY(stream_check(stream, error));
  if (!list_empty(&stream->jobs))
    jobs_poll(&stream->waiters);
  if (!list_empty(&stream->jobs))
    return ecclInProgress;
  if (stream->error.result)
    *error = stream->error;
  return stream->error.result;
}
