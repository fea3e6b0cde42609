/* A passage takes a job of a device stream past its native queue.
 *
 * When the job is issued, the queue is marked and held. The job begins once it is first on its
 * stream and the queue has come to the mark. When it ends, in whatever way, the hold is released.
 * Called with the library lock. */
#ifndef ECCL_STREAM_DEVICE_JOB_H
#define ECCL_STREAM_DEVICE_JOB_H

#include "stream/device_op.h"
#include "stream/stream.h"

/* What a device stream has beyond any other. */
struct device_stream {
  struct device_queue queue;
  struct staging_pool pool;
  bool force_staging;
  uint64_t jobs_queued, jobs_submitted; /* they go onto the native queue in order */
  struct list marked;                   /* passages whose marks have yet to be waited for */
  struct list ended;                    /* ... that copies or the watch may still refer to */
  struct work_item mark_waiter;
  bool is_waiting_for_marks;
};

void device_jobs_init(struct device_stream *device);
/* Waits until no thread uses the stream, whose jobs have all ended. */
void device_jobs_finish(struct device_stream *device);

/* Does all that can fail, for a job that knows its stream. */
ecclResult_t device_job_create(struct job *job, enum device_job_needs needs, struct error *error);
ecclResult_t device_job_add_operation(struct device_job *device_job, struct operation *operation,
                                      struct error *error);
/* For one that has not been enlisted. */
void device_job_discard(struct device_job *device_job);

/* As its job is queued. Call device_jobs_submit on the list before releasing the lock. */
void device_job_queue(struct device_job *device_job, struct list *issued);
/* Marks and holds the native queues, and waits for the jobs of those that cannot be held. Empties
 * the list, and releases the lock meanwhile. */
ecclResult_t device_jobs_submit(struct list *issued, struct error *error);

/* Call it before the operation's job is settled. */
void device_job_end_operation(struct device_job *device_job, struct operation *operation,
                              bool succeeded);
/* The job has nothing pending. Returns whether it is over, or has been given more to wait for. */
bool device_job_try_end(struct job *job);

#endif
