#include "stream/job.h"

#include "base/lock.h"

#include <stdlib.h>

/* ---- Running ---- */

static void run_jobs(struct ecclStream *stream) {
  for (struct job *job; (job = LIST_FIRST(&stream->jobs, struct job, link));) {
    if (!job->begun) {
      job->begun = true;
      job->begin(job);
    }
    if (!job->pending && job->end) {
      job->end(job);
      job->end = NULL;
    }
    if (job->pending)
      return;
    if (job->error.result && !stream->error.result)
      stream->error = job->error;
    free(LIST_POP(&stream->jobs, struct job, link));
    stream->jobs_done++;
    library_wake_sleepers();
  }
}

/* Through events, a stream can unblock a chain of any length. The queue avoids that recursion. */
static void advance(struct ecclStream *stream) {
  static _Thread_local struct list *outer_queue;
  ASSERT_ARENA_LOCKED(NULL);
  struct list queue = LIST_INITIALIZER(queue);
  list_move(outer_queue ? outer_queue : &queue, &stream->link);
  if (outer_queue)
    return;
  outer_queue = &queue;
  while ((stream = LIST_POP(&queue, struct ecclStream, link)))
    run_jobs(stream);
  outer_queue = NULL;
}

void job_queue(struct job *job) {
  struct ecclStream *stream = job->stream;
  struct task *first = jobs_task(stream);
  if (first)
    task_make_public(first);
  list_append(&stream->jobs, &job->link);
  stream->jobs_queued++;
  advance(stream);
}

void job_count_down(struct job *job, const struct error *error) {
  assert(job->pending > 0);
  if (error && !job->error.result)
    job->error = *error;
  if (--job->pending == 0 && job->begun)
    advance(job->stream);
}

/* ---- Waiting ---- */

struct comm_context *jobs_context(const struct ecclStream *stream) {
  const struct job *job = LIST_FIRST(&stream->jobs, struct job, link);
  return job && job->context ? job->context(job) : NULL;
}

struct task *jobs_task(const struct ecclStream *stream) {
  const struct job *job = LIST_FIRST(&stream->jobs, struct job, link);
  return job && job->task ? job->task(job) : NULL;
}

static enum waiting most_urgent(const struct waiters *waiters, enum waiting least) {
  enum waiting waiting = WAITING_UNTIMED;
  while (waiting > least && !waiters->counts[waiting])
    waiting--;
  return waiting;
}

enum waiting jobs_waiting(const struct ecclStream *stream) {
  /* Later work on a native queue may be waiting, and the library cannot see that work. */
  if (stream->device)
    return WAITING_UNTIMED;
  enum waiting waiting = most_urgent(&stream->waiters, WAITING_NONE);
  /* A later job waits for the first job, unless it only records an event that nobody waits for. */
  const struct job *job = LIST_FIRST(&stream->jobs, struct job, link);
  while (job && (job = LIST_NEXT(&stream->jobs, job, link))) {
    if (!job->waiters)
      return WAITING_UNTIMED;
    waiting = most_urgent(job->waiters, waiting);
  }
  return waiting;
}

struct jobs_wait {
  struct wait wait;
  const struct ecclStream *const *stream;
  uint64_t jobs;
};

static bool are_jobs_done(const struct wait *wait) {
  const struct jobs_wait *waiter = CONTAINER_OF(wait, struct jobs_wait, wait);
  return !*waiter->stream || (*waiter->stream)->jobs_done >= waiter->jobs;
}

static struct comm_context *awaited_context(const struct wait *wait) {
  const struct ecclStream *stream = *CONTAINER_OF(wait, struct jobs_wait, wait)->stream;
  return stream ? jobs_context(stream) : NULL;
}

bool jobs_wait(const struct ecclStream *const *stream, uint64_t jobs, struct waiters *waiters,
               int64_t deadline) {
  struct task *task = *stream ? jobs_task(*stream) : NULL;
  struct jobs_wait waiter = {{are_jobs_done, awaited_context, task, deadline}, stream, jobs};
  int *count = &waiters->counts[deadline == NEVER ? WAITING_UNTIMED : WAITING_TIMED];
  ++*count;
  bool is_over = progress_wait(&waiter.wait);
  --*count;
  return is_over;
}

void jobs_poll(struct waiters *waiters) {
  progress_expedite();
  if (!messages_are_stranded())
    return;
  waiters->counts[WAITING_POLL]++;
  tasks_advance(NULL);
  waiters->counts[WAITING_POLL]--;
  progress_hand_over();
}
