/* What status/ keeps for each communicator. comm/ creates and frees it. Guarded by the library
 * lock. */
#ifndef ECCL_STATUS_STATE_H
#define ECCL_STATUS_STATE_H

#include "core/order.h"

#include <stdlib.h>

struct comm_status {
  int64_t created_at, finished_at;
  uint32_t finished;
  struct routes *routes; /* one allocation, made by the first query */
};

/* Returns false if memory ran out. */
static inline bool status_create(struct comm_shared *shared) {
  if (!(shared->status = calloc(1, sizeof *shared->status)))
    return false;
  shared->status->created_at = shared->status->finished_at = clock_now();
  return true;
}

static inline void status_destroy(struct comm_shared *shared) {
  if (shared->status)
    free(shared->status->routes);
  free(shared->status);
}

/* Called twice a second, which spares the collectives a reading of the clock. */
static inline void status_note_progress(struct comm_shared *shared) {
  uint32_t finished = order_first_unfinished(&shared->parent) - 1;
  if (finished != shared->status->finished)
    shared->status->finished_at = clock_now();
  shared->status->finished = finished;
}

#endif
