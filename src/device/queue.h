/* One native queue as the library uses it: its adaptor, its staging memory and the copies that run
 * beside it in the background. Called with the library lock, unless stated. */
#ifndef ECCL_DEVICE_QUEUE_H
#define ECCL_DEVICE_QUEUE_H

#include "base/numbers.h"
#include "device/worker_pool.h"

#include <eccl_device.h>

/* The longest copy whose host side is not staging memory. */
#define BOUNCE_BYTES (256 * KIB)

enum direction { TO_HOST, TO_DEVICE, DIRECTIONS };

/* Copies in one direction end in the order in which they were asked for. */
struct copy_channel {
  struct work_item work;
  struct device_queue *queue;
  struct pending_copy *pending;
  size_t first, end, capacity;
  uint64_t submitted, completed; /* counts of copies */
  bool is_running;
  int64_t busy_since; /* in the adaptor; or 0 */
};

struct device_queue {
  const ecclDeviceAdaptor_t *adaptor;
  void *state; /* the adaptor's */
  char *staging;
  size_t staging_bytes;
  struct copy_channel channels[DIRECTIONS];
  void (*on_progress)(void); /* after some copies have ended */
  int sleepers;              /* threads in queue_sleep */
  struct error error;        /* while it is set, copies end without being made */
};

/* These three are called without the lock. */
ecclResult_t queue_open(struct device_queue *queue, const ecclDeviceAdaptor_t *adaptor,
                        void *native, void (*on_progress)(void), struct error *error);
/* Once, before the first copy. */
ecclResult_t queue_allocate_staging(struct device_queue *queue, size_t bytes, struct error *error);
/* The queue must be idle. */
void queue_close(struct device_queue *queue);

/* Returns a ticket for these copies and all before them. */
uint64_t queue_copy(struct device_queue *queue, enum direction direction,
                    const ecclDeviceCopy_t *copies, size_t count);

/* Look at the queue's error before trusting the data. */
static inline bool queue_has_copied(const struct device_queue *queue, enum direction direction,
                                    uint64_t sequence) {
  return queue->channels[direction].completed >= sequence;
}

static inline bool queue_is_idle(const struct device_queue *queue) {
  return !queue->channels[TO_HOST].is_running && !queue->channels[TO_DEVICE].is_running;
}

/* Releases the lock until a copier stops, library_wake_sleepers or the deadline. */
void queue_sleep(struct device_queue *queue, int64_t deadline);

/* Keeps the first error. */
void queue_fail(struct device_queue *queue, const struct error *error);
/* Fails the queue, and returns true, if a copy has taken this long. A limit of 0 is none. */
bool queue_inspect(struct device_queue *queue, int limit_ms, int64_t now);

#endif
