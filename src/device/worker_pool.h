/* The threads that make the adaptors' blocking calls, so that a slow device never holds up the
 * engine. There are as many as there have been chores at once. Called with the library lock. */
#ifndef ECCL_DEVICE_WORKER_POOL_H
#define ECCL_DEVICE_WORKER_POOL_H

#include "base/error.h"
#include "base/list.h"

struct chore {
  struct list link;
  /* Called with the lock, which it releases while it blocks. It may free the chore. */
  void (*run)(struct chore *chore);
};

/* The crew lives while it has users. Both may release the lock. */
ecclResult_t crew_acquire(struct error *error);
void crew_release(void);

void crew_assign(struct chore *chore);

#endif
