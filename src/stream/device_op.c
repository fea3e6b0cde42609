#include "stream/device_op.h"

#include "fault/fault.h"
#include "stream/fusion.h"

#include <stdlib.h>

#define MAX_SHARES (CALL_AREA_BYTES / CALL_MIN_BYTES)
_Static_assert(CALL_MIN_BYTES <= BOUNCE_BYTES, "spare memory can be copied");

enum { INPUT, OUTPUT };

ecclResult_t device_ops_add(struct list *device_ops, struct operation *operation,
                            struct error *error) {
  struct device_op *device_op = calloc(1, sizeof *device_op);
  if (!device_op)
    return error_no_memory(error);
  device_op->buffers[INPUT] = operation_buffer(operation, false);
  device_op->buffers[OUTPUT] = operation_buffer(operation, true);
  device_op->operation = operation;
  operation->device_op = device_op;
  list_append(device_ops, &device_op->link);
  return ecclSuccess;
}

void device_ops_free(struct list *device_ops) {
  for (struct device_op *device_op; (device_op = LIST_POP(device_ops, struct device_op, link));) {
    if (device_op->fusion)
      fusion_drop(device_op->fusion);
    free(device_op->spare);
    free(device_op);
  }
}

bool device_ops_classify(struct list *device_ops, const struct device_queue *queue,
                         bool force_staging) {
  const ecclDeviceAdaptor_t *adaptor = queue->adaptor;
  bool any = false;
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    for (const struct extent *buffer = device_op->buffers; buffer <= &device_op->buffers[OUTPUT];
         buffer++)
      if (buffer->bytes && !device_op->is_staged)
        device_op->is_staged =
            force_staging || !adaptor->isHostAccessible ||
            !adaptor->isHostAccessible(queue->state, buffer->start, buffer->bytes);
    any |= device_op->is_staged;
  }
  return any;
}

/* ---- Sharing out the staging ---- */

static bool needs_share(const struct device_op *device_op) {
  return device_op->is_staged && device_op->operation && !device_op->operation->fusion &&
         device_op->operation->request.kind == REQUEST_COLLECTIVE;
}

/* The collectives of one communicator run one after another, but those of several must be able to
 * run at once, since their peers may take them in any order. */
static void assign_memory(struct list *device_ops, const struct device_queue *queue) {
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    if (needs_share(device_op))
      device_op->operation->comm->first_device_op = NULL;
  }
  size_t shares = 0;
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    if (needs_share(device_op) && !device_op->operation->comm->first_device_op) {
      device_op->operation->comm->first_device_op = device_op;
      shares++;
    }
  }
  size_t bytes = MAX_SHARES / size_min(size_max(shares, 1), MAX_SHARES) * CALL_MIN_BYTES;
  size_t given = 0;
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    if (!needs_share(device_op))
      continue;
    const struct device_op *first = device_op->operation->comm->first_device_op;
    device_op->staging.bytes = bytes;
    if (first != device_op)
      device_op->staging.memory = first->staging.memory;
    else if (given < MAX_SHARES)
      device_op->staging.memory = queue->staging + given++ * bytes;
    else if (!(device_op->staging.memory = device_op->spare = malloc(bytes)))
      fault_no_memory(device_op->operation->comm->context);
  }
}

/* ---- Loading and unloading ---- */

static void copy_fused(const struct device_op *device_op, struct device_queue *queue,
                       enum direction direction) {
  const struct extent *buffer = &device_op->buffers[direction == TO_HOST ? INPUT : OUTPUT];
  queue_copy(queue, direction,
             &(ecclDeviceCopy_t){device_op->fused_place, (void *)buffer->start, buffer->bytes}, 1);
}

void device_ops_copy_in(struct list *device_ops, struct staging_pool *pool) {
  *pool = (struct staging_pool){.queue = pool->queue};
  if (!pool->queue->error.result)
    assign_memory(device_ops, pool->queue);
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    struct operation *operation = device_op->operation;
    if (!device_op->is_staged || !operation)
      continue;
    if (operation->fusion) {
      device_op->fusion = operation->fusion;
      device_op->fused_place = fusion_keep_in_place(operation);
      copy_fused(device_op, pool->queue, TO_HOST);
      continue;
    }
    device_op->staging.pool = pool;
    operation->request.staging = &device_op->staging;
    if (operation->request.kind == REQUEST_COLLECTIVE)
      operation->request.call.allows_zero_copy = false;
  }
}

void device_ops_copy_out(struct list *device_ops, struct device_queue *queue) {
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    if (device_op->fusion && device_op->has_succeeded)
      copy_fused(device_op, queue, TO_DEVICE);
  }
}

void device_ops_fail(struct list *device_ops, const struct error *error) {
  LIST_FOR_EACH(struct device_op, device_op, device_ops, link) {
    if (device_op->operation)
      fault_raise_own(device_op->operation->comm->context, error);
  }
}
