/* A stream is a queue of jobs that run one after another. Called with the library lock. */
#ifndef ECCL_STREAM_STREAM_H
#define ECCL_STREAM_STREAM_H

#include "core/progress.h"
#include "stream/failed_outputs.h"

/* How many are waiting for a stream or an event, in each way. */
struct waiters {
  int counts[WAITING_KINDS];
};

struct ecclStream {
  struct device_stream *device; /* NULL unless it wraps a native queue */
  struct list jobs;
  struct list link; /* while it is due to be advanced */
  uint64_t jobs_queued, jobs_done;
  unsigned generation;
  struct waiters waiters;
  _Atomic int timeout_ms; /* for the calls that are made next, or ECCL_CONFIG_UNDEF_INT */
  struct job *open_job;   /* collects a batch's operations */
  struct error error;     /* the first since the last synchronisation */
  struct failed_outputs failed_outputs; /* likewise */
};

/* A job is complete when it has begun and nothing is pending. */
struct job {
  struct list link;
  struct ecclStream *stream;
  /* Called when the job comes to the front of its stream. */
  void (*begin)(struct job *job);
  /* The context that it is waiting on, for its idle function; may be, or return, NULL. */
  struct comm_context *(*context)(const struct job *job);
  struct device_job *device_job; /* on a device stream */
  const struct waiters *waiters; /* of a job that only records an event; NULL for any other */
  int pending;
  bool begun;
  struct error error;
};

/* How a job is ordered with a native queue: after its earlier work, or before its later work. */
enum device_job_needs { DEVICE_JOB_MARK = 1, DEVICE_JOB_HOLD = 2 };

void stream_init(struct ecclStream *stream);
/* May release the lock. */
ecclResult_t stream_create(struct ecclStream **stream, struct error *error);
ecclResult_t stream_check(const struct ecclStream *stream, struct error *error);

/* Does all that can keep a job from being queued. */
ecclResult_t stream_prepare(struct ecclStream *stream, struct job *job, enum device_job_needs needs,
                            struct error *error);
/* The job is the start of a block from malloc, which the stream frees. A device stream adds its
 * passage to `issued`, for device_jobs_submit. */
void stream_queue(struct job *job, struct list *issued);
/* Queues and places a single job. May release the lock; the job stays queued even if it fails. */
ecclResult_t stream_issue(struct job *job, struct error *error);
/* One of the things that the job waits for has ended; `error` is NULL for a success. */
void job_count_down(struct job *job, const struct error *error);

struct comm_context *stream_context(const struct ecclStream *stream);
/* How the first job of the stream is waited for. */
enum waiting stream_waiting(const struct ecclStream *stream);
/* As progress_wait, counted among the waiters. */
bool waiters_wait(struct waiters *waiters, const struct wait *wait);
/* For a query, which fails the sends and receives that it covers if they can no longer complete. */
void waiters_poll(struct waiters *waiters);
/* Waits for the jobs queued so far, and takes the error. ecclInProgress at the deadline. */
ecclResult_t stream_synchronize(struct ecclStream *stream, int64_t deadline, struct error *error);

/* The deadline of a timed wait. */
ecclResult_t deadline_after(int timeout_ms, int64_t *deadline, struct error *error);

#endif
