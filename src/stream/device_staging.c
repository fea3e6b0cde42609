#include "stream/device_staging.h"

#include "fault/fault.h"

#include <stdlib.h>

#define MAX_SHARES (CALL_AREA_BYTES / CALL_MIN_BYTES)
_Static_assert(CALL_MIN_BYTES <= BOUNCE_BYTES, "a share from malloc fits the bounce buffer");

static bool must_stage(struct extent buffer, const struct device_queue *queue, bool force_staging) {
  const ecclDeviceAdaptor_t *adaptor = queue->adaptor;
  return buffer.bytes && (force_staging || !adaptor->isHostAccessible ||
                          !adaptor->isHostAccessible(queue->state, buffer.start, buffer.bytes));
}

bool device_staging_classify(struct list *operations, const struct device_queue *queue,
                             bool force_staging) {
  bool any = false;
  LIST_FOR_EACH(struct operation, operation, operations, device_link) {
    assert(operation->call_count == 1);
    operation->is_staged = must_stage(operation->calls->input, queue, force_staging) ||
                           must_stage(operation->calls->output, queue, force_staging);
    any |= operation->is_staged;
  }
  return any;
}

/* ---- Dividing the staging memory for collectives ---- */

static bool needs_share(const struct operation *operation) {
  return operation->is_staged && operation->state == OPERATION_PENDING && !operation->fused_data &&
         operation->request.kind == REQUEST_COLLECTIVE;
}

static size_t count_contexts(struct list *operations) {
  size_t count = 0;
  const struct ecclComm *previous = NULL;
  LIST_FOR_EACH(struct operation, operation, operations, device_link) {
    if (needs_share(operation) && operation->comm != previous) {
      previous = operation->comm;
      count++;
    }
  }
  return count;
}

/* The collectives of one context run one after another, and use the same share. Those of different
 * contexts must be able to run at once, because their peers may take them in any order. */
static void assign_shares(struct list *operations, const struct device_queue *queue) {
  size_t shares = size_min(size_max(count_contexts(operations), 1), MAX_SHARES);
  size_t bytes = MAX_SHARES / shares * CALL_MIN_BYTES;
  size_t assigned = 0;
  const struct operation *previous = NULL;
  LIST_FOR_EACH(struct operation, operation, operations, device_link) {
    if (!needs_share(operation))
      continue;
    operation->staging.bytes = bytes;
    if (previous && previous->comm == operation->comm)
      operation->staging.memory = previous->staging.memory;
    else if (assigned < shares)
      operation->staging.memory = queue->staging + assigned++ * bytes;
    else if (!(operation->staging.memory = operation->own_staging = malloc(bytes)))
      fault_no_memory(operation->comm->context);
    previous = operation;
  }
}

/* ---- Before and after the job ---- */

static void copy_fused(const struct operation *operation, struct device_queue *queue,
                       enum direction direction) {
  struct extent buffer = direction == TO_HOST ? operation->calls->input : operation->calls->output;
  queue_copy(queue, direction,
             &(ecclDeviceCopy_t){operation->fused_data, (void *)buffer.start, buffer.bytes}, 1);
}

void device_staging_begin(struct list *operations, struct staging_pool *pool) {
  *pool = (struct staging_pool){.queue = pool->queue};
  LIST_FOR_EACH(struct operation, operation, operations, device_link) {
    if (!operation->is_staged || operation->state != OPERATION_PENDING)
      continue;
    if (operation->fused_data) {
      copy_fused(operation, pool->queue, TO_HOST);
      continue;
    }
    operation->staging = (struct staging){.pool = pool};
    operation->request.staging = &operation->staging;
    if (operation->request.kind == REQUEST_COLLECTIVE)
      operation->request.call.allows_zero_copy = false;
  }
  /* A queue that has failed may have no staging memory. */
  if (!pool->queue->error.result)
    assign_shares(operations, pool->queue);
}

void device_staging_end(struct list *operations, struct device_queue *queue) {
  LIST_FOR_EACH(struct operation, operation, operations, device_link) {
    if (operation->is_staged && operation->fused_data && operation->state == OPERATION_SUCCEEDED)
      copy_fused(operation, queue, TO_DEVICE);
  }
}
