/* The threads that make the adaptors' blocking calls for device queues and streams, so that a slow
 * device never holds up the progress thread. The pool grows to as many threads as there have been
 * work items at once. The library lock guards its state, and is held for each call. */
#ifndef ECCL_DEVICE_WORKER_POOL_H
#define ECCL_DEVICE_WORKER_POOL_H

#include "base/error.h"
#include "base/work_item.h"

/* The threads exist while the pool has users. Both functions may release the lock. */
ecclResult_t worker_pool_acquire(struct error *error);
void worker_pool_release(void);

void worker_pool_submit(struct work_item *work);

/* Whether any item is waiting or running. An arena's lock will do. */
bool worker_pool_is_busy(void);

#endif
