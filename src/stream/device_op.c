#include "stream/device_op.h"

#include "fault/fault.h"
#include "stream/fusion.h"

#include <stdlib.h>

#define MAX_SHARES (CALL_AREA_BYTES / CALL_MIN_BYTES)
_Static_assert(CALL_MIN_BYTES <= BOUNCE_BYTES, "spare memory can be copied");

enum { INPUT, OUTPUT };

ecclResult_t legs_add(struct list *legs, struct operation *operation, struct error *error) {
  struct leg *leg = calloc(1, sizeof *leg);
  if (!leg)
    return error_no_memory(error);
  leg->buffers[INPUT] = operation_buffer(operation, false);
  leg->buffers[OUTPUT] = operation_buffer(operation, true);
  leg->operation = operation;
  operation->leg = leg;
  list_append(legs, &leg->link);
  return ecclSuccess;
}

void legs_free(struct list *legs) {
  for (struct leg *leg; (leg = LIST_POP(legs, struct leg, link));) {
    if (leg->fusion)
      fusion_drop(leg->fusion);
    free(leg->spare);
    free(leg);
  }
}

bool legs_survey(struct list *legs, const struct device_queue *queue, bool always_stages) {
  const ecclDeviceAdaptor_t *adaptor = queue->adaptor;
  bool any = false;
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    for (const struct extent *buffer = leg->buffers; buffer <= &leg->buffers[OUTPUT]; buffer++)
      if (buffer->bytes && !leg->is_staged)
        leg->is_staged = always_stages || !adaptor->isHostAccessible ||
                         !adaptor->isHostAccessible(queue->state, buffer->start, buffer->bytes);
    any |= leg->is_staged;
  }
  return any;
}

/* ---- Sharing out the staging ---- */

static bool needs_share(const struct leg *leg) {
  return leg->is_staged && leg->operation && !leg->operation->fusion &&
         leg->operation->request.kind == REQUEST_COLLECTIVE;
}

/* The collectives of one communicator run one after another, but those of several must be able to
 * run at once, since their peers may take them in any order. */
static void share_out(struct list *legs, const struct device_queue *queue) {
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    if (needs_share(leg))
      leg->operation->comm->first_leg = NULL;
  }
  size_t shares = 0;
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    if (needs_share(leg) && !leg->operation->comm->first_leg) {
      leg->operation->comm->first_leg = leg;
      shares++;
    }
  }
  size_t bytes = MAX_SHARES / size_min(size_max(shares, 1), MAX_SHARES) * CALL_MIN_BYTES;
  size_t given = 0;
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    if (!needs_share(leg))
      continue;
    const struct leg *first = leg->operation->comm->first_leg;
    leg->staging.bytes = bytes;
    if (first != leg)
      leg->staging.memory = first->staging.memory;
    else if (given < MAX_SHARES)
      leg->staging.memory = queue->staging + given++ * bytes;
    else if (!(leg->staging.memory = leg->spare = malloc(bytes)))
      failure_no_memory(leg->operation->comm->context);
  }
}

/* ---- Loading and unloading ---- */

static void copy_fused(const struct leg *leg, struct device_queue *queue,
                       enum direction direction) {
  const struct extent *buffer = &leg->buffers[direction == TO_HOST ? INPUT : OUTPUT];
  queue_copy(queue, direction,
             &(ecclDeviceCopy_t){leg->fused_place, (void *)buffer->start, buffer->bytes}, 1);
}

void legs_load(struct list *legs, struct depot *depot) {
  *depot = (struct depot){.queue = depot->queue};
  if (!depot->queue->error.result)
    share_out(legs, depot->queue);
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    struct operation *operation = leg->operation;
    if (!leg->is_staged || !operation)
      continue;
    if (operation->fusion) {
      leg->fusion = operation->fusion;
      leg->fused_place = fusion_keep_in_place(operation);
      copy_fused(leg, depot->queue, TO_HOST);
      continue;
    }
    leg->staging.depot = depot;
    operation->request.staging = &leg->staging;
    if (operation->request.kind == REQUEST_COLLECTIVE)
      operation->request.call.may_lend = false;
  }
}

void legs_unload(struct list *legs, struct device_queue *queue) {
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    if (leg->fusion && leg->has_succeeded)
      copy_fused(leg, queue, TO_DEVICE);
  }
}

void legs_fail(struct list *legs, const struct error *error) {
  LIST_FOR_EACH(struct leg, leg, legs, link) {
    if (leg->operation)
      failure_raise_own(leg->operation->comm->context, error);
  }
}
