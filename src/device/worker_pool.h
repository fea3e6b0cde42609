/* The threads that make the adaptors' blocking calls, so that a slow device never holds up the
 * engine. There are as many as there have been chores at once. Called with the library lock. */
#ifndef ECCL_DEVICE_WORKER_POOL_H
#define ECCL_DEVICE_WORKER_POOL_H

#include "base/error.h"
#include "base/work_item.h"

/* The crew lives while it has users. Both may release the lock. */
ecclResult_t worker_pool_acquire(struct error *error);
void worker_pool_release(void);

void worker_pool_submit(struct work_item *work);

#endif
