#include "device/queue.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/lock.h"
#include "device/registry.h"

#include <stdlib.h>

#define BATCH_COPIES 64
/* Submissions are joined until a batch has this many bytes, since each call of the adaptor ends
 * with a wait for the device. */
#define BATCH_BYTES (128 * KIB)
#define STAGING_ALIGNMENT (4 * KIB)

struct pending_copy {
  ecclDeviceCopy_t copy;
  bool ends_submission;
};

/* The copies that the adaptor gets in one call. */
struct batch {
  size_t count;
  ecclDeviceCopy_t copies[BATCH_COPIES];
  void *bounced[BATCH_COPIES]; /* the caller's host address for a bounced copy; else NULL */
};

/* ---- Copying ---- */

static enum direction direction_of(const struct copy_channel *channel) {
  return channel == &channel->queue->channels[TO_HOST] ? TO_HOST : TO_DEVICE;
}

static void take_batch(struct copy_channel *channel, struct batch *batch) {
  const struct device_queue *queue = channel->queue;
  char *bounce = queue->staging + queue->staging_bytes + direction_of(channel) * BOUNCE_BYTES;
  size_t bytes = 0;
  size_t bounced_bytes = 0;
  for (batch->count = 0; batch->count < BATCH_COPIES && channel->first < channel->end;) {
    struct pending_copy next = channel->pending[channel->first];
    bool bounces = (uintptr_t)next.copy.host - (uintptr_t)queue->staging >= queue->staging_bytes;
    if (bounces && bounced_bytes + next.copy.bytes > BOUNCE_BYTES)
      break;
    batch->bounced[batch->count] = bounces ? next.copy.host : NULL;
    if (bounces) {
      next.copy.host = bounce + bounced_bytes;
      bounced_bytes += next.copy.bytes;
    }
    batch->copies[batch->count++] = next.copy;
    channel->first++;
    bytes += next.copy.bytes;
    if (next.ends_submission && bytes >= BATCH_BYTES)
      break;
  }
}

/* Called without the library lock. */
static ecclResult_t run_batch(const struct device_queue *queue, enum direction direction,
                              const struct batch *batch, struct error *error) {
  const ecclDeviceAdaptor_t *adaptor = queue->adaptor;
  const ecclDeviceCopy_t *copies = batch->copies;
  if (direction == TO_HOST)
    TRY(adaptor_check(adaptor, "copy to the host",
                      adaptor->copyToHost(queue->state, copies, batch->count), error));
  for (size_t i = 0; i < batch->count; i++) {
    if (batch->bounced[i] && direction == TO_HOST)
      memcpy(batch->bounced[i], copies[i].host, copies[i].bytes);
    else if (batch->bounced[i])
      memcpy(copies[i].host, batch->bounced[i], copies[i].bytes);
  }
  if (direction == TO_HOST)
    return ecclSuccess;
  return adaptor_check(adaptor, "copy to the device",
                       adaptor->copyToDevice(queue->state, copies, batch->count), error);
}

static void run_copies(struct work_item *work) {
  struct copy_channel *channel = CONTAINER_OF(work, struct copy_channel, work);
  struct device_queue *queue = channel->queue;
  while (channel->first < channel->end) {
    struct batch batch;
    take_batch(channel, &batch);
    if (!queue->error.result) {
      struct error error;
      channel->busy_since = clock_now();
      library_unlock();
      ecclResult_t result = run_batch(queue, direction_of(channel), &batch, &error);
      library_lock();
      channel->busy_since = 0;
      if (result)
        queue_fail(queue, &error);
    }
    channel->completed += batch.count;
    queue->on_progress();
  }
  channel->is_running = false;
  if (queue->sleepers)
    library_wake_sleepers();
}

static bool reserve_pending(struct copy_channel *channel, size_t count) {
  if (channel->first > 0 && channel->first >= channel->end / 2) {
    channel->end -= channel->first;
    memmove(channel->pending, channel->pending + channel->first,
            channel->end * sizeof *channel->pending);
    channel->first = 0;
  }
  return ARRAY_RESERVE(channel->pending, channel->capacity, channel->end + count);
}

uint64_t queue_copy(struct device_queue *queue, enum direction direction,
                    const ecclDeviceCopy_t *copies, size_t count) {
  struct copy_channel *channel = &queue->channels[direction];
  ASSERT_LOCKED();
  if (!count || queue->error.result)
    return 0;
  if (!reserve_pending(channel, count)) {
    struct error error;
    (void)error_no_memory(&error);
    queue_fail(queue, &error);
    return 0;
  }
  for (size_t i = 0; i < count; i++)
    channel->pending[channel->end++] = (struct pending_copy){copies[i], i + 1 == count};
  if (!channel->is_running)
    worker_pool_submit(&channel->work);
  channel->is_running = true;
  return channel->submitted += count;
}

void queue_sleep(struct device_queue *queue, int64_t deadline) {
  queue->sleepers++;
  library_sleep(clock_earlier(deadline, clock_now() + SECOND));
  queue->sleepers--;
}

/* ---- Failing ---- */

void queue_fail(struct device_queue *queue, const struct error *error) {
  if (!queue->error.result)
    queue->error = *error;
}

bool queue_inspect(struct device_queue *queue, int limit_ms, int64_t now) {
  for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
    int64_t since = queue->channels[direction].busy_since;
    if (!since || now < clock_deadline(since, limit_ms))
      continue;
    if (!queue->error.result)
      error_describe(&queue->error, ecclDeviceError,
                     "device adaptor \"%s\" has not finished a copy to the %s after %g s",
                     queue->adaptor->name, direction == TO_HOST ? "host" : "device",
                     limit_ms / 1000.0);
    return true;
  }
  return false;
}

/* ---- Opening and closing ---- */

ecclResult_t queue_open(struct device_queue *queue, const ecclDeviceAdaptor_t *adaptor,
                        void *native, void (*on_progress)(void), struct error *error) {
  ASSERT_UNLOCKED();
  *queue = (struct device_queue){.adaptor = adaptor, .on_progress = on_progress};
  for (enum direction direction = 0; direction < DIRECTIONS; direction++)
    queue->channels[direction] = (struct copy_channel){.work.run = run_copies, .queue = queue};
  return adaptor_check(adaptor, "use the native stream", adaptor->open(native, &queue->state),
                       error);
}

ecclResult_t queue_allocate_staging(struct device_queue *queue, size_t bytes, struct error *error) {
  const ecclDeviceAdaptor_t *adaptor = queue->adaptor;
  size_t total = bytes + DIRECTIONS * BOUNCE_BYTES;
  void *memory = NULL;
  if (adaptor->allocateStaging)
    TRY(adaptor_check(adaptor, "allocate staging memory",
                      adaptor->allocateStaging(queue->state, total, &memory), error));
  else
    memory = aligned_alloc(STAGING_ALIGNMENT, total);
  if (!memory)
    return error_no_memory(error);
  queue->staging = memory;
  queue->staging_bytes = bytes;
  return ecclSuccess;
}

void queue_close(struct device_queue *queue) {
  if (!queue->adaptor->freeStaging)
    free(queue->staging);
  else if (queue->staging)
    queue->adaptor->freeStaging(queue->state, queue->staging);
  queue->adaptor->close(queue->state);
  for (enum direction direction = 0; direction < DIRECTIONS; direction++)
    free(queue->channels[direction].pending);
}
