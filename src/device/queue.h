/* The library's side of one native queue (a CUDA stream, say): the adaptor's state, the staging
 * memory, and the copies between device and host, which worker threads make in the background.
 * Device streams own a queue, and the staging code of collectives and messages submits copies to
 * it. The library lock guards all fields, and is held for each call unless the call says
 * otherwise. */
#ifndef ECCL_DEVICE_QUEUE_H
#define ECCL_DEVICE_QUEUE_H

#include "base/numbers.h"
#include "device/worker_pool.h"

#include <eccl_device.h>

/* A copy whose host side is not in staging memory goes through a bounce buffer of this size, and
 * must not be longer. */
#define BOUNCE_BYTES (256 * KIB)

enum direction { TO_HOST, TO_DEVICE, DIRECTIONS };

/* The copies of one direction. They complete in the order of their submission. */
struct copy_channel {
  struct work_item work;
  struct device_queue *queue;
  struct pending_copy *pending;
  size_t first, end, capacity;
  uint64_t submitted, completed; /* counts of copies since the queue was opened */
  bool is_running;
  int64_t busy_since; /* when the current call of the adaptor began; 0 between calls */
};

struct device_queue {
  const ecclDeviceAdaptor_t *adaptor;
  void *state; /* the adaptor's */
  char *staging;
  size_t staging_bytes;
  struct copy_channel channels[DIRECTIONS];
  void (*on_progress)(void); /* called after each batch of copies has completed */
  int sleepers;              /* threads in queue_sleep */
  struct error error;        /* while this is set, copies complete without moving data */
};

/* queue_open, queue_allocate_staging and queue_close are called without the library lock. */
ecclResult_t queue_open(struct device_queue *queue, const ecclDeviceAdaptor_t *adaptor,
                        void *native, void (*on_progress)(void), struct error *error);
/* Called once, before the first copy. */
ecclResult_t queue_allocate_staging(struct device_queue *queue, size_t bytes, struct error *error);
/* The queue must be idle. */
void queue_close(struct device_queue *queue);

/* Submits copies. Returns a sequence number for queue_has_copied, which stands for these copies and
 * all earlier copies in the same direction. */
uint64_t queue_copy(struct device_queue *queue, enum direction direction,
                    const ecclDeviceCopy_t *copies, size_t count);

/* Failed copies count as complete too, so check the queue's error before using the data. */
static inline bool queue_has_copied(const struct device_queue *queue, enum direction direction,
                                    uint64_t sequence) {
  return queue->channels[direction].completed >= sequence;
}

static inline bool queue_is_idle(const struct device_queue *queue) {
  return !queue->channels[TO_HOST].is_running && !queue->channels[TO_DEVICE].is_running;
}

/* Releases the lock until a channel runs out of copies, library_wake_sleepers is called or the
 * deadline passes. It may also return early. */
void queue_sleep(struct device_queue *queue, int64_t deadline);

/* Only the queue's first error is kept. */
void queue_fail(struct device_queue *queue, const struct error *error);
/* Fails the queue and returns true if a copy has been in the adaptor for `limit_ms`. A limit of 0
 * means no limit. */
bool queue_inspect(struct device_queue *queue, int limit_ms, int64_t now);

#endif
