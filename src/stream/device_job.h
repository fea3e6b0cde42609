/* Orders the jobs of a device stream with the other work on its native queue.
 *
 * When a job is issued, the adaptor puts a mark on the native queue, and then a hold that stops the
 * queue. The job begins once it is first on its stream and the native queue has reached the mark.
 * When the job ends, in whatever way, the hold is released. If the adaptor cannot hold a queue, the
 * issuing thread blocks until the job has ended.
 *
 * stream/stream.c and stream/launch.c call it with the library lock, which guards its state. The
 * adaptor is called without the lock, and its blocking calls are made by worker threads. */
#ifndef ECCL_STREAM_DEVICE_JOB_H
#define ECCL_STREAM_DEVICE_JOB_H

#include "stream/job.h"

/* A job is ordered after the native queue's earlier work, before its later work, or both. */
enum device_job_needs { DEVICE_JOB_MARK = 1, DEVICE_JOB_HOLD = 2 };

/* Both release the lock meanwhile. A stream is closed after all its jobs have ended. */
ecclResult_t device_stream_open(struct device_stream **device, const char *adaptor, void *native,
                                struct error *error);
void device_stream_close(struct device_stream *device);

/* Whether the thread that issues such a job has to wait for its end. */
bool device_stream_blocks_caller(const struct device_stream *device, enum device_job_needs needs);

/* Sets the job's `device_job`. Returns false if memory ran out. */
bool device_job_create(struct job *job, enum device_job_needs needs);
/* The operation has been submitted. From now on the device job owns it. */
void device_job_add_operation(struct device_job *device_job, struct operation *operation);
/* For a device job that has not been queued. Takes NULL too. */
void device_job_free(struct device_job *device_job);

/* Call it just before job_queue. It adds the device job to `queued`, which must be passed to
 * device_jobs_submit before the lock is released. */
void device_job_queue(struct device_job *device_job, struct list *queued);
/* Marks and holds the native queues, and waits for the jobs on queues that cannot be held. Empties
 * the list, and releases the lock meanwhile. */
ecclResult_t device_jobs_submit(struct list *queued, struct error *error);

/* Call it before job_count_down for the operation. */
void device_job_end_operation(struct device_job *device_job, struct operation *operation,
                              bool succeeded);

#endif
