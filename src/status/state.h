/* What status/ keeps for each communicator. comm/ creates and frees it. Guarded by the library
 * lock. */
#ifndef ECCL_STATUS_STATE_H
#define ECCL_STATUS_STATE_H

#include "core/order.h"

#include <stdlib.h>

#define REMEMBERED_QUERIES 16

struct comm_status {
  int64_t created_at, finished_at;
  uint32_t finished;
  unsigned route_count;
  struct route {
    uint64_t query;
    int towards_asker; /* the peer that the query came from, or this rank */
  } routes[REMEMBERED_QUERIES];
};

/* Returns false if memory ran out. */
static inline bool status_create(struct comm_shared *shared) {
  if (!(shared->status = calloc(1, sizeof *shared->status)))
    return false;
  shared->status->created_at = shared->status->finished_at = clock_now();
  return true;
}

/* Called twice a second, which spares the collectives a reading of the clock. */
static inline void status_note_progress(struct comm_shared *shared) {
  uint32_t finished = order_first_unfinished(&shared->parent) - 1;
  if (finished != shared->status->finished)
    shared->status->finished_at = clock_now();
  shared->status->finished = finished;
}

#endif
