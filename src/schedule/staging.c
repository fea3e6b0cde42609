#include "schedule/staging.h"

#include <stdlib.h>

#define MAX_BATCHES 4
/* Long enough to hide the cost of starting a copy, and short enough to stay in the cache. */
#define BATCH_MAX_BYTES (2 * MIB)

struct staging_pipeline {
  struct device_queue *queue;
  char *memory;
  size_t batch_count, batch_bytes;
  size_t next_step; /* the first step of the plan's round that is in no batch yet */
  /* How many batches have reached each stage. Each count is at most the one before it. */
  size_t sealed, fetching, begun, storing, stored;
  struct staging_batch batches[MAX_BATCHES];
};

static struct staging_batch *batch_at(struct staging_pipeline *pipeline, size_t number) {
  return &pipeline->batches[number % pipeline->batch_count];
}

bool staging_begin(struct staging_pipeline **place, const struct request *request) {
  if (!*place && !(*place = malloc(sizeof **place)))
    return false;
  struct staging_pipeline *pipeline = *place;
  const struct staging *staging = request->staging;
  pipeline->queue = staging->pool->queue;
  pipeline->memory = staging->memory;
  pipeline->batch_count = size_min(MAX_BATCHES, staging->bytes / CALL_MIN_BYTES);
  size_t share = staging->bytes / pipeline->batch_count;
  pipeline->batch_bytes = size_min(BATCH_MAX_BYTES, share - share % CACHE_LINE);
  pipeline->next_step = pipeline->sealed = pipeline->fetching = pipeline->begun = 0;
  pipeline->storing = pipeline->stored = 0;
  return true;
}

bool staging_is_complete(const struct staging_pipeline *pipeline) {
  return pipeline->stored == pipeline->sealed;
}

/* ---- Planning ahead ---- */

static bool has_steps_left(const struct staging_pipeline *pipeline, const struct plan *plan) {
  return (plan->has_more_rounds || pipeline->next_step < plan->count) && !plan->out_of_memory;
}

/* A step often reads what an earlier step of its round wrote, so a round is split between batches
 * only if it does not fit an empty one. */
static void fill(struct staging_pipeline *pipeline, struct plan *plan,
                 struct staging_batch *batch) {
  while (has_steps_left(pipeline, plan)) {
    if (pipeline->next_step == plan->count) {
      plan_next_round(plan);
      pipeline->next_step = 0;
      if (batch->step_count && !batch_has_room(batch, plan))
        return;
    } else if (batch_add(batch, &plan->steps[pipeline->next_step])) {
      pipeline->next_step++;
    } else {
      return;
    }
  }
}

static void seal_batches(struct staging_pipeline *pipeline, struct plan *plan) {
  while (has_steps_left(pipeline, plan) &&
         pipeline->sealed - pipeline->stored < pipeline->batch_count) {
    size_t number = pipeline->sealed++;
    struct staging_batch *batch = batch_at(pipeline, number);
    /* No other work hides the first fetch, so the first batches are short. */
    size_t room = 2 * CALL_MIN_BYTES << size_min(number, MAX_BATCHES);
    batch_open(batch, plan->call, size_min(room, pipeline->batch_bytes));
    fill(pipeline, plan, batch);
    batch_seal(batch, pipeline->memory, number % pipeline->batch_count * pipeline->batch_bytes);
  }
}

/* ---- Copies ---- */

static bool awaits_stores(struct staging_pipeline *pipeline, size_t number) {
  for (size_t earlier = pipeline->stored; earlier < number; earlier++)
    if (batch_depends_on(batch_at(pipeline, number), batch_at(pipeline, earlier)))
      return true;
  return false;
}

static void start_fetches(struct staging_pipeline *pipeline) {
  while (pipeline->fetching < pipeline->sealed && !awaits_stores(pipeline, pipeline->fetching)) {
    struct staging_batch *batch = batch_at(pipeline, pipeline->fetching++);
    batch->copy = queue_copy(pipeline->queue, TO_HOST, batch->fetches.list, batch->fetches.count);
  }
}

static void advance_stores(struct staging_pipeline *pipeline) {
  if (pipeline->storing < pipeline->begun) {
    struct staging_batch *batch = batch_at(pipeline, pipeline->storing++);
    batch->copy = queue_copy(pipeline->queue, TO_DEVICE, batch->stores.list, batch->stores.count);
  }
  while (pipeline->stored < pipeline->storing &&
         queue_has_copied(pipeline->queue, TO_DEVICE, batch_at(pipeline, pipeline->stored)->copy))
    pipeline->stored++;
}

const struct staging_batch *staging_next_batch(struct staging_pipeline *pipeline,
                                               struct plan *plan) {
  advance_stores(pipeline);
  seal_batches(pipeline, plan);
  start_fetches(pipeline);
  const struct staging_batch *next = batch_at(pipeline, pipeline->begun);
  if (pipeline->begun == pipeline->fetching ||
      !queue_has_copied(pipeline->queue, TO_HOST, next->copy))
    return NULL;
  pipeline->begun++;
  return next;
}
