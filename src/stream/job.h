/* A stream is a queue of jobs that run one after another. A job is the calls that one group makes
 * on the stream, a callback, an event's record or a wait for an event. This module runs the queue,
 * and lets threads wait for it; stream/stream.h creates streams and jobs.
 *
 * The rest of stream/ calls it with the library lock, which guards streams and jobs. The stream of
 * a group's blocking calls is known only to its thread, so an arena's lock will do for that. */
#ifndef ECCL_STREAM_JOB_H
#define ECCL_STREAM_JOB_H

#include "core/progress.h"
#include "core/waiter.h"
#include "stream/failed_outputs.h"

/* How many are waiting for a stream or an event, for each enum waiting. */
struct waiters {
  int counts[WAITING_KINDS];
};

struct ecclStream {
  struct device_stream *device; /* NULL unless it wraps a native queue */
  struct list jobs;
  struct list link; /* while it is due to be advanced */
  uint64_t jobs_queued, jobs_done;
  /* That of its last call on a host stream; or NULL. The arena's lock is enough to issue calls on
   * the idle stream, and to wait for them while their task is parked. */
  struct arena *_Atomic arena;
  unsigned generation; /* see library_generation */
  struct waiters waiters;
  _Atomic int timeout_ms; /* for the calls that are made next, or ECCL_CONFIG_UNDEF_INT */
  struct job *open_job;   /* collects the operations of the group that is being launched */

  /* Since the last synchronisation. */
  struct error error; /* the first error */
  struct failed_outputs failed_outputs;
};

/* It is the start of a block from malloc, which the stream frees once the job has begun and has
 * nothing pending. */
struct job {
  struct list link;
  struct ecclStream *stream;
  /* Called when the job comes to the front of its stream. */
  void (*begin)(struct job *job);
  /* Called once, when the job first has nothing pending. It may add to `pending`. May be NULL. */
  void (*end)(struct job *job);
  /* The context whose idle function a waiting thread calls. May be, or return, NULL. */
  struct comm_context *(*context)(const struct job *job);
  /* The task that such a thread attends to first. May be, or return, NULL. */
  struct task *(*task)(const struct job *job);
  struct device_job *device_job; /* NULL on a host stream */
  const struct waiters *waiters; /* those of the event, if the job only records one; or NULL */
  int pending;
  bool begun;
  struct error error;
};

/* Appends the job to its stream. It may begin, end and be freed before this returns. */
void job_queue(struct job *job);
/* One of the things that the job has pending has ended. `error` is NULL for a success. */
void job_count_down(struct job *job, const struct error *error);

/* The context of the stream's first job; or NULL. */
struct comm_context *jobs_context(const struct ecclStream *stream);
/* Likewise its task. */
struct task *jobs_task(const struct ecclStream *stream);
/* How the program is waiting for the stream's first job. */
enum waiting jobs_waiting(const struct ecclStream *stream);

/* Waits, as one of `waiters`, until `*stream` has done `jobs` jobs in all or has become NULL.
 * Releases the lock meanwhile. Returns false if the deadline came first. */
bool jobs_wait(const struct ecclStream *const *stream, uint64_t jobs, struct waiters *waiters,
               int64_t deadline);
/* For a query. It fails the sends and receives that it covers if they can no longer complete. */
void jobs_poll(struct waiters *waiters);

#endif
