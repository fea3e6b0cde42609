/* Decides which operations of a job on a device stream are staged, and prepares those to run.
 *
 * Buffers that the host can access are used as they are. Other buffers pass through the queue's
 * staging memory while their request runs; see core/staging.h. A fused operation is instead copied
 * whole to the fused buffer before the job begins, and back after the job's operations have ended.
 *
 * stream/device_job.c calls it with the library lock. `operations` is linked by `device_link`, and
 * has the collectives of each context next to each other. */
#ifndef ECCL_STREAM_DEVICE_STAGING_H
#define ECCL_STREAM_DEVICE_STAGING_H

#include "stream/operation.h"

/* Sets each operation's `is_staged`, and returns whether any is staged. It calls the adaptor, and
 * so is called without the lock. */
bool device_staging_classify(struct list *operations, const struct device_queue *queue,
                             bool force_staging);

/* The operations may be started once the copies that this submits have completed. */
void device_staging_begin(struct list *operations, struct staging_pool *pool);
/* Submits the copies of fused results, after all operations have ended. */
void device_staging_end(struct list *operations, struct device_queue *queue);

#endif
